"""What the login host says of a script's syntax, and of the files and programs that it names."""

from msgspec import Struct


class File(Struct, frozen=True):
    """What the login host says of one file. If every field has its default, nothing could be learnt."""

    missing: bool = False
    own: bool = False  # the folder that it is missing from belongs to the user
    likely: str = ""  # a file that is spelt much like it
    executable: bool | None = None
    # Of a Python program:
    flushes: bool = False
    lightning: bool = False
    devices: int | None = None


class Complaint(Struct, frozen=True):
    fails: bool
    message: str


class Preflight(Struct, frozen=True):
    syntax: Complaint | None
    files: dict[str, File]
    absent: list[str]  # from the PATH
    bashrc_returns_early: bool
