import json
import re
import shlex

import pytest
import yaml
from click.testing import CliRunner

from svigil.tui.cli import COMMANDS, main
from svigil.tui.cli.commands.agents import DOCUMENTS
from tests.logs.samples import lines
from tests.schemas import assert_fits
from tests.waiting import until

SWEEP = """#!/bin/bash
#SBATCH --array=0-5%2 --time=5 --mem=100M --output=logs/%A_%a.out
for step in 1 2 3; do echo "step $step/3 loss=0.$SLURM_ARRAY_TASK_ID"; done
case $SLURM_ARRAY_TASK_ID$SLURM_RESTART_COUNT in
  1) echo "KeyError: 'x'"; exit 1 ;;
  3 | 4) sleep 250 ;;
esac
"""


def run(*argv):
    return CliRunner().invoke(main, argv)


def test_the_skill_has_the_usual_form():
    _, head, body = run("skill").stdout.split("---\n", 2)
    assert yaml.safe_load(head).keys() == {"name", "description"} and len(body.split()) < 600
    assert_fits("skill", json.loads(run("skill", "--json").stdout))


def test_every_command_but_the_screens_has_json_and_a_schema():
    commands = COMMANDS.keys() - {"monitor", "demo", "schema", "completion"}
    assert commands == json.loads(run("schema").stdout).keys() - {"error"}
    assert [name for name in commands if "--json" not in run(name, "--help").stdout] == []


@pytest.mark.parametrize(
    ("argv", "code", "kind"),
    [(["diagnose", "./none"], 1, "input"), (["cancel", "--gently", "7"], 2, "usage"), (["watch"], 1, "usage")],
)
def test_an_error_is_json_too(argv, code, kind):
    result = run(*argv, "--json")
    assert_fits("error", document := json.loads(result.stdout))
    assert (result.exit_code, document["error"]["kind"]) == (code, kind)
    assert document["error"]["message"] in result.stderr
    assert run(*argv).stdout == ""


def test_a_diagnosis_has_the_epoch_and_tells_nan_from_unknown(tmp_path):
    (log := tmp_path / "job.out").write_text(lines("Epoch 2/5 step {}/9 loss nan acc 0.5", range(1, 5)))
    assert_fits("diagnose", found := json.loads(run("diagnose", str(log), "--json").stdout))
    assert found["log"] == str(log)
    assert found["progress"].items() >= {"epoch": 2, "epochs": 5, "not_finite": {"loss": "nan"}}.items()


def test_every_command_in_the_skill_runs_and_fits_its_schema(lab):
    lab.write("sweep.sh", SWEEP)
    job = "812"
    told = {}
    for line in re.findall(r"^svigil (.*)", lab.svigil("skill").stdout, re.MULTILINE):
        argv = shlex.split(line.replace("812", job), comments=True)
        result = lab.svigil(*argv)
        assert result.returncode == (4 if argv[0] == "watch" else 0), (line, result.stdout, result.stderr)
        told[argv[0]] = document = json.loads(result.stdout)
        if argv[0] in DOCUMENTS:
            assert_fits(argv[0], document)
        if argv[0] == "submit":
            job = document["id"]
            until(lambda job=job: lab.states(job).get(f"{job}_4") == "RUNNING")

    assert (told["why"]["blocker"], told["diagnose"]["kind"]) == ("throttle", "missing_key")
    assert told["requeue"]["plan"]["tasks"] == [f"{job}_1"] and told["requeue"]["outcome"]["ok"]
    assert told["cancel"]["outcome"]["ok"] and "RUNNING" not in lab.states(job).values()
    assert_fits("status", json.loads(lab.svigil("status", "--json").stdout))


def test_an_action_in_json_shows_its_plan_and_does_nothing_without_yes(lab):
    job = lab.submit("--hold", "--wrap=true")
    result = lab.svigil("cancel", job, "--json")
    document = json.loads(result.stdout)
    commands = [command.replace(" --ctld", "") for command in document["plan"]["commands"]]
    assert (result.returncode, document["outcome"], commands) == (1, None, [f"scancel --state=PENDING {job}"])
    assert "--yes" in document["error"]["hint"] and lab.states(job) == {job: "PENDING"}
    assert (
        "#SBATCH" in lab.json("script", "--processes=1", "--threads=1", "--mem=1G", "--time=5m", "--", "true")["script"]
    )
