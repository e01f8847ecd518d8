"""`--debug`: a private log of versions, commands and faults. It holds no secret and no job output."""

import logging
import os
import platform
import sys
from contextlib import suppress
from importlib import metadata

import click

from svigil.backend.errors import InputError
from svigil.backend.local_store import local_state_dir, write_atomically
from svigil.backend.probe.secrets import mask


class MaskingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return mask(super().format(record))


def start_debug_log(context: click.Context) -> None:
    path = local_state_dir() / "debug.log"
    try:
        write_atomically(path, b"")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}", "Set XDG_STATE_HOME to another folder.") from None
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(MaskingFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    log = logging.getLogger("svigil")
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    for package in ("svigil", "textual", "asyncssh", "plotext", "wandb"):
        with suppress(metadata.PackageNotFoundError):
            log.info("%s %s", package, metadata.version(package))
    log.info("Python %s on %s", platform.python_version(), platform.platform())
    log.info(
        "command %s; terminal %s", context.invoked_subcommand, {k: os.getenv(k) for k in ("TERM", "COLORTERM", "LANG")}
    )
    context.call_on_close(lambda: print(f"svigil: the debug log is {path}", file=sys.stderr))
