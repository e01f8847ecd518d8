"""`[clusters.NAME.recover]`: what is rerun without asking."""

from typing import Annotated

from svigil.backend.config.table import Duration, Table, about
from svigil.backend.model.units import HOUR


class RecoverySettings(Table, frozen=True):
    enabled: Annotated[bool, about("Recover whenever the monitor or `watch` runs, as with `--recover`.")] = False
    max_reruns: Annotated[int, about("How often one task may be run again, by anyone, before it is left.", least=1)] = 3
    preemption: Annotated[bool, about("Rerun a task that was preempted.")] = True
    node_failure: Annotated[bool, about("Rerun a task whose node failed, on another node.")] = True
    exit_codes: Annotated[tuple[int, ...], about("Exit codes by which a script says that its node is bad.")] = (77,)
    timeout: Annotated[bool, about("Rerun a task that timed out. Only for scripts that resume by themselves.")] = False
    within: Annotated[Duration, about("Leave alone what ended longer ago than this.")] = Duration(HOUR)
