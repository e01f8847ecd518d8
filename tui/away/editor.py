"""A script in the user's editor."""

from typing import Any

import click
from textual.app import App

from svigil.backend.errors import InputError
from svigil.backend.probe.runtime.wire import raw, unraw
from svigil.tui.away.terminal import lent


def edited(app: App[Any], script: str) -> str:
    """The editor is $VISUAL or $EDITOR, and gets a private copy on this machine."""
    with lent(app):
        try:
            text = click.edit(raw(script), extension=".sh", require_save=False)
        except click.ClickException as error:
            raise InputError(f"{error.message}, so the script is as it was", "$EDITOR chooses the editor.") from None
    return unraw(text or b"")
