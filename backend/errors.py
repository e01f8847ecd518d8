"""The failures that a user can do something about. Each is shown as one message, never as a traceback."""


class SvigilError(Exception):
    """What went wrong, and the next step."""

    kind = "other"  # for the JSON

    def __init__(self, message: str, hint: str = "", *, option: str = "") -> None:
        super().__init__(message)
        self.option = option  # the flag that lifts this refusal
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message.rstrip('.')}. {self.hint}" if self.hint else self.message


class InputError(SvigilError):
    """A bad argument, config key or file."""

    kind = "input"


class LinkError(SvigilError):
    """The login host cannot be reached."""

    kind = "link"


class HostError(SvigilError):
    """The login host was reached, but a piece of work there failed."""

    kind = "host"

    def __init__(self, message: str, hint: str = "", errno: int | None = None) -> None:
        super().__init__(message, hint)
        self.errno = errno


class HostTimeoutError(HostError):
    """A piece of work on the login host took too long and was ended."""


class SlurmError(SvigilError):
    """A Slurm command failed."""

    kind = "slurm"


class NoSlurmError(SlurmError):
    """The host is not part of a cluster, so waiting will not help."""
