import pytest

from svigil.backend.diagnosis.problems import diagnosis_of, table
from svigil.backend.diagnosis.root_cause import diagnose_logs
from svigil.backend.model.findings import Cause, Detail
from tests.logs.samples import read, traceback

PROBLEMS = table().problems


@pytest.mark.parametrize("name", [name for name, problem in PROBLEMS.items() if problem.causes])
def test_a_problems_example_has_its_kind(name):
    assert diagnose_logs([read(PROBLEMS[name].example + "\n")]).kind == name


def test_the_code_names_exactly_the_problems_that_no_line_can_tell():
    assert {name for name, problem in PROBLEMS.items() if not problem.causes} <= set(Detail) <= set(PROBLEMS)


def test_every_cause_has_a_title():
    assert set(table().titles) == set(Cause)


def test_an_unknown_error_is_for_the_user_to_mend():
    diagnosis = diagnose_logs([read(traceback("RuntimeError: the moon is full"))])
    assert (diagnosis.kind, diagnosis.fix) == (None, "edit")


@pytest.mark.parametrize("name", PROBLEMS)
def test_no_plain_rerun_is_offered_where_the_advice_says_that_it_will_not_help(name):
    diagnosis = diagnosis_of(Cause.EXCEPTION, "", kind=name)
    assert (diagnosis.fix, diagnosis.advice.endswith("A plain rerun will not help.")) != ("rerun", True)
