"""The checklist's rules. Each is a pure function from a CheckContext to what it finds."""

from typing import Literal, NamedTuple

ERROR: Literal["error"] = "error"
WARNING: Literal["warning"] = "warning"


class Fault(NamedTuple):
    severity: Literal["error", "warning"]  # an error will cost the job, or break the cluster's rules
    message: str
    fix: str  # a line to put into the script, or to run
    line: int | None = None
