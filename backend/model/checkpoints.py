"""What a task has saved of its work."""

from msgspec import Struct

PLACE = "\x05"  # stands for the checkpoint's path in a word of a command


class Checkpoint(Struct, frozen=True):
    """A file, or a folder that a framework loads as one."""

    path: str
    size: int
    modified: float
    step: int | None = None  # from its name, or from the line of the log that announced it


class Checkpoints(Struct, frozen=True):
    best: Checkpoint | None = None  # only if its name or the log says so
    latest: Checkpoint | None = None  # the one to resume from, which is the best one if there is no other
    is_guess: bool = False  # nothing ties them to the task but that they appeared in its folder while it ran

    def __bool__(self) -> bool:
        return self.latest is not None


NO_CHECKPOINTS = Checkpoints()
