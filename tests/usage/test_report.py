"""`svigil report` on records that the lab cannot produce."""

import csv
import json
import time
from datetime import UTC, datetime

import pytest

from svigil.backend.usage.figures import Figures
from tests.usage.accounts import MEASURED, START, Accounts, job, long_history, step


def test_in_csv_a_name_stays_text(tmp_path):
    names = ["=cmd()", "+1", " @x", "-2", 'a,b\n\x1b[2J"c', "caf\udce9"]
    accounts = Accounts(tmp_path, [job(str(number), JobName=name) for number, name in enumerate(names)])
    rows = list(csv.DictReader(accounts.svigil("report", "--csv").stdout.splitlines()))
    assert [row["name"] for row in rows] == ["'=cmd()", "'+1", "' @x", "'-2", 'a,b\\n\\x1b[2J"c', "caf\\udce9"]
    assert (rows[0]["cpu_efficiency"], rows[0]["time_efficiency"]) == ("", "0.25")


def test_with_accounting_off_there_is_one_clear_message(tmp_path):
    result = Accounts(tmp_path, storage="accounting_storage/none").svigil("report")
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert "Accounting is off" in result.stderr


def test_a_refused_query_is_an_error_and_not_an_empty_report(tmp_path):
    refusal = "echo 'sacct: error: Too wide of a date range in query' >&2; exit 1"
    result = Accounts(tmp_path, sacct=refusal).svigil("report", "--since", "1000d", "--json")
    assert (result.returncode, json.loads(result.stdout).keys()) == (1, {"error"})
    assert "Too wide of a date range in query. Ask for a shorter time with --since." in result.stderr


def test_a_requeue_is_an_attempt_and_a_reused_id_is_another_job(tmp_path):
    namesake, first = job(start=START - 9_000_000, JobName="old"), job(State="PREEMPTED")
    accounts = Accounts(tmp_path, [namesake, first, job(start=START + 3800, seconds=1800), step()])
    [found] = accounts.json("report", "7")["jobs"]
    assert [attempt["state"] for attempt in found["attempts"]] == ["PREEMPTED"]
    assert (found["name"], found["elapsed"], found["cpu_hours"]) == ("train", 1800, 6)


def test_some_tasks_of_an_array_are_reported_alone(tmp_path):
    waiting = job("7_[3-9%2]", State="PENDING", NodeList="None assigned", Start="Unknown", End="Unknown")
    accounts = Accounts(tmp_path, [job("7_0"), job("7_1"), job("7_2"), waiting])
    some, one = accounts.json("report", "7_[1,4,5]", "7_2")["jobs"]
    assert [(task["id"], task["elapsed"]) for task in some["tasks"]] == [("7_1", 3600), ("7_[4,5]", None)]
    assert (one["id"], "tasks" in one) == ("7_2", False)


def test_a_period_ranks_names_and_executables_and_counts_lost_hours(tmp_path):
    gpus = "billing=4,cpu=4,gres/gpu=8,mem=16G,node=1"
    rows = [job("1", JobName="prepare"), job("2", JobName="prepare"), job("3", tres=gpus, State="TIMEOUT"), step("3.0")]
    accounts = Accounts(tmp_path, rows)
    period = accounts.json("report")["period"]
    assert [(row["name"], row["runs"], row["gpu_hours"]) for row in period["names"]] == [
        ("train", 1, 8),
        ("prepare", 2, 0),
    ]
    assert (period["cost_unit"], period["executables"][0]["name"]) == ("gpu_hours", "python")
    assert [(row["name"], row["gpu_hours"]) for row in period["lost"]] == [("time_limit", 8)]
    text = accounts.svigil("report", "--rank", "count").stdout
    assert text.index("prepare") < text.index("train") and "8.0 GPU-hours · 100% of all" in text


def test_a_period_can_begin_at_a_date(tmp_path):
    since = datetime.fromtimestamp(START, UTC).isoformat()
    before, period = time.time(), Accounts(tmp_path).json("report", "--since", since)["period"]
    assert before <= START + period["seconds"] <= time.time()


def test_estimates_are_one_name_and_no_loss(tmp_path):
    rows = [job(str(number), JobName=f"svigil-estimate-0a{number}", State="CANCELLED by 1") for number in (1, 2)]
    period = Accounts(tmp_path, rows).json("report")["period"]
    assert [(row["name"], row["runs"]) for row in period["names"]] == [("svigil-estimate", 2)] and not period["lost"]


def test_text_says_unknown_where_nothing_was_measured(tmp_path):
    text = (
        Accounts(tmp_path, [job(JobName="[/bold]\x1b[2J", tres="cpu=4,gres/gpu=1,mem=16G")])
        .svigil("report", "7")
        .stdout
    )
    assert [line.split()[0] for line in text.splitlines() if line.endswith("unknown")] == ["CPU", "GPU", "memory"]
    assert "[/bold]\\x1b[2J" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--json", "--csv"], "exclude each other"),
        (["--sample", "60s"], "needs a JOB"),
        (["7", "--sample", "0"], "too short"),
        (["--since", "soon"], "not a duration"),
        (["--since", "2020-13-01"], "not a date"),
        (["8"], "You have no job 8"),
    ],
)
def test_bad_input_gets_a_clear_error(tmp_path, words, message):
    result = Accounts(tmp_path).svigil("report", *words)
    assert result.returncode == 1 and message in result.stderr and "Traceback" not in result.stderr


def test_100000_rows_are_reported_in_under_300_mb(tmp_path):
    result = Accounts(tmp_path, long_history(100_002)).svigil("report", "--json", before=MEASURED)
    assert json.loads(result.stdout)["period"]["total"]["runs"] == 33_334
    assert int(result.stderr.split()[0]) < 300_000


def test_new_columns_come_after_the_released_ones(tmp_path):
    names = Accounts(tmp_path, [job()]).svigil("report", "--csv").stdout.splitlines()[0].split(",")
    assert names[24:27] == ["billing_hours", "flags", "cpi"]
    assert set(Figures.__struct_fields__) <= set(names)
