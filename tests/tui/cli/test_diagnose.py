import gzip
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from svigil.tui.cli import main
from tests.logs.samples import OOM, bars, traceback

CRASH = bars(0, 30, 120, postfix="loss=0.5") + "\n" + traceback(OOM)


def diagnose(*words):
    return CliRunner().invoke(main, ["diagnose", *map(str, words)])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.out"


@pytest.mark.parametrize(
    "data",
    [
        CRASH.encode(),
        CRASH.encode("utf-8-sig"),
        CRASH.encode("utf-16"),
        CRASH.encode("cp1252", "replace"),
        CRASH.replace("\n", "\r\n").encode(),
        CRASH.rstrip().encode(),
        gzip.compress(CRASH.encode(), mtime=0),
    ],
    ids=["utf-8", "bom", "utf-16", "cp1252", "crlf", "no last line end", "gzip"],
)
def test_a_file_gives_its_verdict_however_it_was_saved(path, data):
    path.write_bytes(data)
    answer = json.loads(diagnose(path, "--json").stdout)
    assert (answer["cause"], answer["evidence"]) == ("gpu_oom", OOM)
    assert "--mem will not help" in answer["advice"]
    assert answer["progress"].items() >= {"done": 30, "total": 120, "fraction": 0.25, "rate": 1}.items()


def test_the_verdict_reads_well(path):
    path.write_text(CRASH)
    title, evidence, *_, progress = diagnose(path).stdout.splitlines()
    assert title == "GPU out of memory"
    assert evidence.startswith("  Evidence  torch.OutOfMemoryError")
    assert progress == "  Progress  step 30 of 120, 25% of the run, 1.00/s, loss 0.5"


def test_a_healthy_log_is_not_accused_and_its_errors_are_not_hidden(path):
    path.write_text("ERROR: one sample is corrupt\n" + bars(0, 30, 120))
    assert json.loads(diagnose(path, "--json").stdout)["cause"] is None
    assert "one sample is corrupt" in diagnose(path).stdout


def test_an_empty_log_is_called_empty(path):
    path.touch()
    assert diagnose(path).stdout == "The log is empty\n"


@pytest.mark.parametrize("name", ["absent.out", ".", "/dev/zero", "cut.gz"])
def test_what_is_no_log_is_refused(tmp_path, name):
    (tmp_path / "cut.gz").write_bytes(gzip.compress(CRASH.encode())[:-20])
    result = diagnose(tmp_path / name)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("svigil: Cannot read")


def test_a_runaway_pattern_is_named_and_the_verdict_stands(path, tmp_path):
    path.write_text("a" * 60 + "!\n" + CRASH)
    (tmp_path / "config.toml").write_text("[logs]\nerrors = ['(a+)+$']\n")
    result = CliRunner().invoke(main, ["--config", str(tmp_path / "config.toml"), "diagnose", "--json", str(path)])
    assert json.loads(result.stdout)["cause"] == "gpu_oom"
    assert "(a+)+$" in result.stderr


def test_standard_input_is_read_without_importing_the_screen_or_ssh():
    script = "import sys; from svigil.tui.cli import main; main(standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", f"import sys; sys.path[:] = {sys.path}; {script}", "diagnose", "-"]
    output = subprocess.run(command, input=CRASH, capture_output=True, text=True, check=True, timeout=120).stdout
    assert output.startswith("GPU out of memory")
    assert not {"textual", "asyncssh", "wandb", "svigil.backend.cluster"} & set(output.split())
