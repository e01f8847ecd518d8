"""Whose limit a reason names. The lab can neither power nodes down nor run up a budget."""

import pytest

from svigil.backend.model.jobs import Task
from svigil.backend.slurm.reasons import is_at_limit, why_waiting


@pytest.mark.parametrize(
    ("reason", "words", "is_limit"),
    [
        ("MaxPoweredUpNodes", "the cluster is at its cap on nodes that are powered up", False),
        ("MaxMemPerLimit", "never starts: it asks for more memory than the partition allows", False),
        ("MaxNodePerAccount", "your account is at its node limit", True),
        ("MaxCpuRunMinsPerAccount", "the CPU budget of your account is used up or reserved", True),
        ("MaxCpuRunMinsPerUser", "your CPU budget is used up or reserved", True),
        ("AssocMaxJobsLimit", "you are at your running job limit", True),
        ("AssocGrpJobsLimit", "your account is at its running job limit", True),
        ("QOSGrpWallLimit", "the time budget of its QOS is used up or reserved", True),
        ("QOSMaxNodePerJobLimit", "never starts: it is over the node limit of its QOS for one job", False),
    ],
)
def test_a_limit_is_put_down_to_its_owner(reason, words, is_limit):
    assert (why_waiting(Task(id="7", job_id="7", reason=reason)), is_at_limit(reason)) == (words, is_limit)
