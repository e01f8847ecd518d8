"""Secrets are planted in every input of real jobs, and none may be found in any output or stored file."""

import os
import random
import shlex
from pathlib import Path

import pytest

from svigil.backend.config import Config
from svigil.backend.config.notify import NotifySettings
from tests.actions.scenes import await_runs, ended, flag, said, stored_text, svigil
from tests.planted import plant, token
from tests.tui.driver import monitor

TASKS = 4
SCRIPT = """#!/bin/bash
#SBATCH -t 10 -o logs/%A_%a.out
: <<'END'
{lines}
END
i=${{SLURM_ARRAY_TASK_ID:-0}}
echo ran >> runs
srun ./train.py --lr 0.$i "$@"
"""
PROGRAM = """#!/usr/bin/python3 -u
import os, time
index = os.environ.get("SLURM_ARRAY_TASK_ID", "0")
print(open("settings.txt").read())
print("step 1 loss 0.5")
print("step 2 loss 0.4")
while os.path.exists("slow-" + os.environ["SLURM_JOB_PARTITION"]):
    time.sleep(0.2)
if index == "1":
    print(open("error-1.txt").read())
    os._exit(3)
raise RuntimeError(open("error-" + index + ".txt").read())
"""


class Inputs:
    """A job's files, its shell and its command line, with secrets in all of them."""

    def __init__(self, lab, chance):
        self.secrets = []
        self._chance = chance
        lab.write("job.sh", SCRIPT.format(lines="\n".join(self.line() for _ in range(10))))
        lab.write("train.py", PROGRAM)
        lab.write("settings.txt", f"bs=8 api_key={self.word()} hub={self.token()}")
        for index in range(TASKS):
            lab.write(f"error-{index}.txt", self.line())
        names = ["PGPASSWORD", "SSHPASS", "OPENAI_KEY", "MYSQL_PWD"]
        self.shell = [*(f"{name}={self.word()}" for name in names), f"A={self.token()}", f"B={self.line()}"]
        self.options = [f"--export=ALL,HF_TOKEN={self.word()}", f"--comment={self.token()}", f"-J{self.token()}"]
        self.arguments = ["--password", self.word(), f"--url=https://me:{self.word()}@host/", f"hub={self.token()}"]

    def line(self):
        secret, line = plant(self._chance)
        self.secrets.append(secret)
        return line

    def token(self):
        self.secrets.append(token(self._chance))
        return self.secrets[-1]

    def word(self):
        self.secrets.append(f"{self._chance.getrandbits(48):x}x")
        return self.secrets[-1]

    def leaks(self, text):
        """Half of a secret counts, since a line may be cut short."""
        parts = (part for secret in self.secrets for part in (secret[-12:], secret[len(secret) // 2 :][:12]))
        return [text[max(0, text.find(part) - 80) :][:120] for part in parts if len(part) > 7 and part in text]


@pytest.mark.parametrize("seed", range(int(os.environ.get("LEAK_SEEDS", "1"))))
async def test_no_planted_secret_gets_out(lab, tmp_path, seed):
    lab.needs("full_overlap")
    inputs = Inputs(lab, random.Random(seed))

    def run(*words):
        result = svigil(lab, inputs.shell, "--debug", *words)
        assert result.stdout and "Traceback (most recent call last)" not in result.stderr, said(result)
        assert not inputs.leaks(result.stdout + result.stderr), shlex.join(words)
        assert not inputs.leaks(stored_text(lab)), f"stored by {shlex.join(words)}"
        return result.stdout

    def sbatch(*options):
        return lab.run(
            "env", *inputs.shell, "sbatch", "--parsable", *inputs.options, *options, "job.sh", *inputs.arguments
        )

    flag(lab, "slow-workq", "slow-short")
    failed, running, held = sbatch(f"--array=0-{TASKS - 1}"), sbatch("-pshort"), sbatch("--hold")
    await_runs(lab, TASKS + 1)
    told = tmp_path / "told"
    config = Config(notify=NotifySettings(command=f"cat >> {told}", quiet_for=0))
    async with monitor(lambda: lab.cluster(config)) as user:
        await user.sees("running", failed)
        (lab.work / "slow-workq").unlink()
        await user.until(lambda: told.exists() and all(f"{failed}_{i}" in told.read_text() for i in range(TASKS)))
    local = [path.read_text() for path in Path(os.environ["XDG_STATE_HOME"]).rglob("*") if path.is_file()]
    assert "RuntimeError" in told.read_text() and not inputs.leaks("".join([told.read_text(), *local]))
    ended(lab, failed)

    submit = ["job.sh", *inputs.arguments, "--json", "--", *inputs.options]
    run("check", *submit)
    run("submit", "--force", *submit)
    for words in (["diagnose", failed], ["jobs", failed], ["compare", failed], ["inspect", running], ["why", held]):
        run(*words)
        run(*words, "--json")
    assert "RuntimeError" in run("diagnose", f"logs/{failed}_0.out")
    run("watch", failed, "--json")
    run("status")
    for words in (["report", failed, "--json"], ["report", failed, "--csv"], ["compare", failed, "--csv"]):
        run(*words)
    assert "--password" in run("requeue", f"{failed}_0", "--new", "--yes", "--json", "--again")
    assert "--password" in run("extend", running, "--by", "5m", "--follow-on", "--yes")
    assert "requeued" in run("requeue", f"{failed}_[1-{TASKS - 1}]", "--yes")
    run("cancel", running, held, "--yes")
