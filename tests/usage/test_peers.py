import csv

import pytest

from svigil.backend.usage.peers import FIGURES, box_of
from svigil.tui.view.peers import LOOKS
from tests.usage.accounts import Accounts, job, step


@pytest.fixture
def sweep(tmp_path):
    """7_5 took three times as long, 7_6 crashed at once, and 8 has another name but the same executable."""
    rows = []
    for index, seconds in enumerate((3000, 3200, 3400, 3600, 3800, 10_800)):
        rows += [job(f"7_{index}", seconds), step(f"7_{index}.0", f"cpu=03:00:00,mem={8000 + index}M")]
    rows += [job("7_6", 20, State="FAILED"), job("8", JobName="[/bold]\x1b[2J"), step("8.0"), job("9", JobName="bare")]
    return Accounts(tmp_path, rows)


def test_every_figure_can_be_drawn():
    assert LOOKS.keys() == FIGURES.keys()


@pytest.mark.parametrize(
    ("numbers", "outliers"),
    [
        ([10, 11, 12, 13, 30, 1], ("4", "5")),
        pytest.param([3600] * 9 + [3700], (), id="nearly all alike"),
        pytest.param([0] * 9 + [0.5], (), id="a trifle"),
        pytest.param([10, 10, 10, 50], (), id="too few"),
        pytest.param([10, 11, 12, 50, 51, 52], (), id="two kinds of run"),
        pytest.param([7], (), id="alone"),
    ],
)
def test_an_outlier_lies_far_beyond_the_box(numbers, outliers):
    assert box_of({str(n): value for n, value in enumerate(numbers)}, trifle=1).outliers == outliers


def test_a_job_is_marked_among_its_peers_and_the_outlier_is_named(sweep):
    text = sweep.svigil("report", "7_0", "--peers", "--plot", "elapsed,cpu_efficiency").stdout
    boxes, _, scatter = text.partition("time against CPU")
    assert "7 runs of this name" in boxes and "○ time  7_5 3h" in boxes
    assert boxes.count("●") == 3 and "● 7_0" not in boxes.split("\n", 1)[1]
    assert "7_0 ●" in scatter and "○ 7_5" in scatter


def test_a_crash_is_no_fast_run(sweep):
    elapsed = sweep.json("report", "--of", "train")["peers"]["figures"]["elapsed"]
    assert (elapsed["median"], elapsed["high"], elapsed["outliers"]) == (3500, 3800, ["7_5"])
    assert "7_6" not in elapsed["values"]


def test_peers_by_executable_cross_names_and_come_as_csv(sweep):
    output = sweep.svigil("report", "8", "--peers", "--by", "executable", "--csv").stdout
    rows = {row["id"]: row["outlier_in"].split() for row in csv.DictReader(output.splitlines())}
    assert (len(rows), rows["8"], rows["7_5"][:2]) == (7, [], ["elapsed", "cpu_efficiency"])


def test_a_lone_run_with_an_odd_name_is_drawn_as_text(sweep):
    text = sweep.svigil("report", "8", "--peers").stdout
    assert "[/bold]\\x1b[2J" in text and "It takes 5 runs" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--peers"], "need a JOB or a name"),
        (["--of", "trian"], "train"),
        (["9", "--peers", "--by", "executable"], "no srun step"),
        (["7", "--plot", "speed"], "Choose from elapsed"),
        (["7", "--plot", "cpi"], "No run of train has cpi"),
        (["7", "--plot", "cpus,gpus,nodes"], "one figure or two"),
    ],
)
def test_bad_input_gets_a_clear_error(sweep, words, message):
    result = sweep.svigil("report", *words)
    assert result.returncode == 1 and message in result.stderr and "Traceback" not in result.stderr
