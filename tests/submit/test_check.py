import json
import os
import subprocess
import sys

import pytest

from svigil.backend.errors import InputError
from svigil.backend.submit.script import Script
from svigil.tui.cli.terminal import suited
from tests.waiting import until

GOOD = "#!/bin/bash\n#SBATCH -t 10 -G1 -c8 -o logs/%j.out\ntrue\n"


def check(lab, *words, through=()):
    result = lab.svigil(*through, "check", lab.work / "job.sh", "--json", *words)
    verdict = json.loads(result.stdout)
    assert result.returncode == any(finding["severity"] == "error" for finding in verdict["findings"])
    return verdict | {finding["rule"]: finding for finding in verdict["findings"]}


def test_a_good_script_passes_with_its_expected_start(lab):
    lab.write("job.sh", GOOD)
    result = lab.svigil("check", "job.sh", "--max-gpus", "4")
    assert result.returncode == 0 and result.stdout.startswith("job.sh: no findings. Slurm expects it to start")
    assert not lab.run("squeue", "-h")


def test_the_clusters_limits_folders_and_queue_are_seen_through_ssh(lab):
    other = lab.submit("--hold", "--array=0-9%3", "--gpus=2", "--wrap=true")
    lab.submit("--gpus=4", f"--dependency=afterok:{other}", "--wrap=true")
    lab.write("job.sh", f"#!/bin/bash\n#SBATCH -p short -t 3:00:00 -G1 -a 0-9%8 -o {lab.work}/gone/%j.out\ntrue\n")
    verdict = check(lab, "--max-gpus", "8", through=lab.remote)
    assert {finding["rule"]: finding["fix"] for finding in verdict["findings"]} == {
        "time_cap": "#SBATCH --time=01:00:00",
        "gpu_cap": "#SBATCH --array=0-9%2",
        **({} if lab.has("made_log_folders") else {"log_dir": f"mkdir -p {lab.work}/gone"}),
        "cpus_per_gpu": "#SBATCH --cpus-per-task=72",
    }
    assert verdict["expected_start"] is None


def test_slurms_refusal_is_a_finding_and_a_rule_can_be_silenced(lab):
    lab.write("job.sh", GOOD)
    lab.configure('[check]\nignore = ["cpus_per_gpu"]\n')
    verdict = check(lab, "--", "--mem=900G", "-c1")
    assert [finding["fix"] for finding in verdict["findings"]] == ["-- --mem=460000M"] and "rejected" in verdict


def test_a_partition_with_free_gpus_is_offered_to_a_job_that_would_wait(lab):
    lab.wait_for(lab.submit("-p", "short", "-N2", "--gpus-per-node=4", "-t", "50", "--wrap=sleep 600"), "RUNNING")
    lab.write("job.sh", GOOD)
    found = check(lab, "--", "-p", "short")["partition"]
    assert found["fix"] == "-- --partition=short,workq" and "workq has 8 of 16 GPUs free" in found["message"]
    assert not check(lab, "--", "--partition=short,workq")["findings"]


def test_wandb_in_the_program_needs_the_login_hosts_credentials(lab):
    lab.write("job.sh", GOOD.replace("true", "python3 -u train.py"))
    lab.write("train.py", "import wandb\nwandb.init()\n")
    netrc = lab.write("netrc", "")
    lab.configure(f'default_cluster = "here"\n[clusters.here]\nsetup = "export NETRC={netrc}"\n')
    assert "train.py uses W&B" in check(lab)["wandb_login"]["message"]
    netrc.write_text("machine api.wandb.ai\n  login user\n  password x\n")
    assert not check(lab)["findings"]


def test_without_slurm_it_applies_the_rules_that_it_can_and_names_the_rest(tmp_path):
    (tmp_path / "job.sh").write_text("#!/bin/bash\n#SBATCH -t 30:00:00 -a 1-9 -G1 -o gone/%j\n")
    argv = [sys.executable, "-m", "svigil.tui", "check", "job.sh", "--json", "--max-time", "24h", "--max-gpus", "4"]
    environment = os.environ | {"PATH": "/nowhere", "PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
    verdict = json.loads(result.stdout)
    assert {each["rule"] for each in verdict["findings"]} == {"time_cap", "array_throttle", "gpu_cap", "log_dir"}
    assert {each["rule"] for each in verdict["skipped"]} == {
        "time_cap",
        "site_limit",
        "gpu_cap",
        "cpus_per_gpu",
        "rejected",
    }
    assert result.returncode == 1


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "empty"), (b"\x7fELF\0", "not text"), (b"#" * (5 << 20), "larger than"), (None, "No such")],
    ids=["empty", "binary", "huge", "missing"],
)
def test_what_is_no_script_is_refused_with_the_cause(tmp_path, data, cause):
    if data is not None:
        (tmp_path / "job.sh").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        Script.load(tmp_path / "job.sh", {})


def test_a_heterogeneous_job_passes(lab):
    parts = "#SBATCH -t 5 -n1 -c8 -G1\n#SBATCH hetjob\n#SBATCH -t 5 -n2\n"
    lab.write("job.sh", f"#!/bin/bash\n{parts}srun --het-group=0 -c8 true &\nsrun --het-group=1 -c1 true &\nwait\n")
    assert check(lab)["findings"] == []


@pytest.mark.parametrize(
    ("first", "second", "found"),
    [
        ("-t 5", "-p debug -t 30", ("time_cap", 4)),
        ("-t 30", "-p debug", ("time_cap", None)),  # it takes the first component's limit
        ("-t 5", "-p workq -N2 --gpus-per-node=4 --cpus-per-gpu=4", ("site_limit", None)),
        ("-t 5 --qos=open", "-p workq -N2 --gpus-per-node=4 --cpus-per-gpu=4", None),
        ("-t 5 -p debug", "-t 90", None),  # the site chooses its partition
    ],
)
def test_each_component_of_a_heterogeneous_job_is_held_against_its_limits(strict_lab, first, second, found):
    lab = strict_lab
    script = lab.write("job.sh", f"#!/bin/bash\n#SBATCH {first}\n#SBATCH hetjob\n#SBATCH {second}\nsleep 600\n")

    errors = [each for each in check(lab)["findings"] if each["severity"] == "error"]

    assert [(each["rule"], each["line"]) for each in errors] == ([found] if found else [])
    assert all(each["message"].startswith("Component 1: ") for each in errors)
    said = lab.run("sh", "-c", f"sbatch --parsable {script} 2>&1", check=False)
    if not found:
        lab.wait_for(said, "RUNNING")
    elif "violates accounting/QOS policy" not in said:  # newer versions refuse it, though their trial does not
        until(lambda: "QOSMax" in lab.admin("squeue", "-h", "-j", said, "-o", "%r"))


def test_submit_hands_other_options_to_the_script_and_reports_in_json(lab):
    lab.write("job.sh", '#!/bin/bash\n#SBATCH -t 5 -o out.log\necho "$@" > told/said\nexit 3\n')
    words = ["submit", "job.sh", "--out", "x", "--json", "--nodes=2", "--wait"]
    refused = lab.svigil(*words)
    report = json.loads(refused.stdout)
    assert (refused.returncode, report["id"], report["check"]["findings"][0]["fix"]) == (1, None, "mkdir -p told")
    lab.run("mkdir", "told")
    result = lab.svigil(*words)
    report = json.loads(result.stdout)
    assert (result.returncode, report["exit_code"], report["directory"]) == (3, 3, str(lab.work))
    assert lab.states(report["id"]) == {report["id"]: "FAILED"} and "--nodes=2 goes to the script" in result.stderr
    assert (lab.work / "told/said").read_text() == "--out x --nodes=2\n"


def test_findings_keep_their_lines_and_colours_in_ascii(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert suited("\x1b[31m✗ error\x1b[0m\n  fix", "ascii") == "\x1b[31mx error\x1b[0m\n  fix"
