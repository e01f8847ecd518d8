"""Where the runs of a sweep on the real cluster get their parameters, code and metrics from."""

import os
import time
from pathlib import Path

import pytest

from svigil.backend.locators.program_changes import ProgramChanges
from tests.actions.scenes import ended
from tests.jobs import log_names, python, snapshot_when, submit, tasks_of
from tests.trackers.files.test_mlflow_db import unpacked
from tests.waiting import until

TRAIN = "import sys\nprint('step 1 val_loss=' + sys.argv[2], flush=True)\n"
OPTIONS = "--lr 0.1 --bs 16\n--lr 3e-4 --bs 64\n"
EXPECTED = [{"lr": 0.1, "bs": 16}, {"lr": 3e-4, "bs": 64}]
BY_SED = 'ARGS=$(sed -n "${SLURM_ARRAY_TASK_ID}p" params.txt)\npython3 train.py $ARGS'
# It does to the store what MLflow does for `start_run`, `log_param` and `log_metric`.
LOGGER = """
import sqlite3, sys, time, uuid
run, now, lr = uuid.uuid4().hex, int(time.time() * 1000), sys.argv[2]
with sqlite3.connect("mlflow.db", timeout=60) as store:
    store.execute("INSERT INTO runs (run_uuid, start_time) VALUES (?, ?)", (run, now))
    store.execute("INSERT INTO params VALUES ('lr', ?, ?)", (lr, run))
    store.execute("INSERT INTO metrics VALUES ('val_loss', ?, ?, ?, 5, 0)", (lr, now, run))
    store.execute("INSERT INTO latest_metrics VALUES ('val_loss', ?, ?, 5, 0, ?)", (lr, now, run))
"""
REAL_LOGGER = """
import sys, mlflow
with mlflow.start_run():
    mlflow.log_param("lr", sys.argv[2])
    mlflow.log_metric("val_loss", float(sys.argv[2]), step=5)
"""


def runs_of(lab, job):
    return sorted(lab.json("compare", job)["runs"], key=lambda run: run["id"])


def half_run(lab):
    """Return an array whose first task has ended over a second ago, and whose second is held."""
    python(lab, "train.py", TRAIN)
    lab.write("params.txt", OPTIONS)
    job = submit(lab, BY_SED, "--array=1-2", "--hold")
    lab.run("scontrol", "release", f"{job}_1")
    until(lambda: lab.states(job).get(f"{job}_1") == "COMPLETED")
    moment = time.time()
    until(lambda: time.time() > moment + 1.1)
    return job


@pytest.mark.parametrize(
    ("table", "body"),
    [
        (OPTIONS, BY_SED),
        (OPTIONS.replace("\n", "\r\n"), "python3 train.py $(head -n $SLURM_ARRAY_TASK_ID params.txt | tail -1)"),
        (
            "\ufefflr,bs\r\n0.1,16\r\n3e-4,64\r\n",
            """IFS=, read -r LR BS < <(awk -v n=$SLURM_ARRAY_TASK_ID 'NR == n + 1' params.txt | tr -d '\\r')
            python3 train.py --lr $LR $BS""",
        ),
        (OPTIONS, "mapfile -t ALL < params.txt; python3 train.py ${ALL[SLURM_ARRAY_TASK_ID - 1]}"),
    ],
    ids=["sed", "head and tail", "awk and read", "mapfile"],
)
def test_each_task_has_the_parameters_of_its_line(lab, table, body):
    python(lab, "train.py", TRAIN)
    lab.write("params.txt", table)
    job = submit(lab, body, "--array=1-2")
    ended(lab, job)

    assert [(run["parameters"], run["best"]) for run in runs_of(lab, job)] == [(each, each["lr"]) for each in EXPECTED]
    assert [task["parameters"] for task in tasks_of(lab, job).values()] == EXPECTED


def test_a_log_that_is_named_after_the_line_is_found(lab):
    python(lab, "train.py", TRAIN)
    lab.write("params.txt", "0.1 16\n3e-4 64\n")
    body = 'read LR BS <<< $(sed "${SLURM_ARRAY_TASK_ID}q;d" params.txt); python3 train.py --lr $LR > $LR-$BS.log'
    job = submit(lab, body, "--array=1-2")
    ended(lab, job)

    assert [log_names(lab, task)[1:] for task in tasks_of(lab, job).values()] == [["0.1-16.log"], ["3e-4-64.log"]]


async def test_a_table_that_is_edited_later_gives_no_false_parameters(lab):
    job = half_run(lab)
    lab.write("params.txt", "--lr 7 --bs 7\n--lr 8 --bs 8\n")
    lab.run("scontrol", "release", f"{job}_2")
    ended(lab, job)

    snapshot = await snapshot_when(lab, job, lambda now: all(task.setup.tables for task in now.jobs[0].tasks))

    assert [(task.setup.command, task.setup.parameters_note) for task in snapshot.jobs[0].tasks] == [
        ("python3 train.py …", "params.txt was changed after this task began."),
        ("python3 train.py --lr 8 --bs 8", ""),
    ]


def test_a_line_that_svigil_has_seen_outlasts_an_edit_and_a_waiting_task_has_the_new_one(lab):
    job = half_run(lab)
    assert [run["parameters"] for run in runs_of(lab, job)] == EXPECTED

    lab.write("params.txt", "--lr 7 --bs 7\n--lr 8 --bs 8\n")

    assert [run["parameters"] for run in runs_of(lab, job)] == [EXPECTED[0], {"lr": 8, "bs": 8}]


async def test_a_task_that_waited_while_its_program_was_edited_ran_other_code(lab, cluster):
    job = half_run(lab)
    python(lab, "train.py", TRAIN.replace("val_loss=", "val_loss=9"))
    lab.run("scontrol", "release", f"{job}_2")
    ended(lab, job)

    snapshot = await snapshot_when(lab, job, lambda now: all(task.setup.program for task in now.jobs[0].tasks))

    assert await ProgramChanges(cluster).ran_other_code(snapshot.jobs[0].tasks) == {f"{job}_2"}


@pytest.mark.parametrize("interpreter", ["python3", *filter(None, [os.environ.get("MLFLOW_PYTHON")])])
def test_the_runs_in_mlflows_default_store_are_ranked(lab, interpreter):
    """With MLFLOW_PYTHON set to a Python that has MLflow 3, the real one writes them too."""
    python(lab, "train.py", LOGGER if interpreter == "python3" else REAL_LOGGER)
    unpacked(Path(lab.work, "mlflow.db")).chmod(0o666)
    body = f"export MLFLOW_DISABLE_TELEMETRY=true\n{interpreter} train.py --lr 0.$SLURM_ARRAY_TASK_ID"
    job = submit(lab, body, "--array=2-4", "--mem=1G")
    ended(lab, job)

    assert [(run["source"], run["best"], run["best_step"]) for run in runs_of(lab, job)] == [
        ("MLflow", best, 5) for best in (0.2, 0.3, 0.4)
    ]


def test_a_new_run_in_yesterdays_folder_is_found(lab):
    lab.run("mkdir", "-p", "outputs/llama/sft/old")
    lab.run("find", "outputs", "-exec", "touch", "-d", "yesterday", "{}", "+")
    body = "cd outputs/*/sft; mkdir new; printf 'step,val_loss\\n1,0.5\\n' > new/metrics.csv"
    job = submit(lab, body)
    ended(lab, job)

    assert [run["best"] for run in runs_of(lab, job)] == [0.5]
