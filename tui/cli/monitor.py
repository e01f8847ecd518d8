"""`svigil [JOB]`."""

import click

from svigil.backend.errors import InputError


@click.command()
def monitor() -> None:
    """The monitor, with the cursor on JOB."""
    raise InputError("This build has no screen", "Use `svigil jobs`.")
