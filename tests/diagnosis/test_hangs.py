"""What is said afterwards of a task that Slurm ended. The logs are real files, with the dates that they would have."""

import os
import time

import pytest

from svigil.backend.config.logs import LogSettings
from svigil.backend.diagnosis.judge import Evidence, judge
from svigil.backend.evidence.reading import Surroundings, reading_of
from svigil.backend.logs.log import Log, sought
from svigil.backend.model.observations import LastLine, Observed, Siblings
from svigil.backend.model.setup import Setup
from svigil.backend.model.units import HOUR
from svigil.backend.probe.logs import scan
from svigil.backend.script.exit_code import flow_of
from tests.logs.samples import bar, bars, lines
from tests.monitor.queues import job, task

END = time.mktime((2025, 3, 1, 10, 0, 0, 0, 0, -1))
NOTICE = "slurmstepd: error: *** JOB 7 ON node1 CANCELLED AT 2025-03-01T10:00:00{} ***\n"
AT_LIMIT = NOTICE.format(" DUE TO TIME LIMIT")
RAN = 8 * HOUR


def plain_steps(last, total=5000):
    return lines(f"step {{}}/{total} loss 0.5", range(1, last + 1))


def stamped(last, gap=1, total=5000, form="%Y-%m-%d %H:%M:%S", zone=0):
    stamps = (time.strftime(form, time.localtime(END - RAN + zone + step * gap)) for step in range(1, last + 1))
    return "".join(f"{stamp} step {step}/{total} loss 0.5\n" for step, stamp in enumerate(stamps, 1))


@pytest.fixture
def verdict(tmp_path):
    def verdict(*files, state="TIMEOUT", setup=Setup(), **around):  # noqa: B008
        """Each file is its text, and the seconds after the start at which it last changed."""
        logs = []
        for number, (text, changed) in enumerate(files):
            path = tmp_path / f"{number}.out"
            path.write_text(text)
            os.utime(path, (END - RAN + changed,) * 2)
            log = Log(str(path), LogSettings())
            [[report]] = scan.read([log.request(1 << 18)], sought(LogSettings()), 0)
            log.take(report, END + HOUR, final=True)
            logs.append(log)
        fields = {"started": END - RAN, "ended": END, "time_limit": RAN, "gpus": 2, "setup": setup}
        ended = task("7", state, logs[0].path, **fields)
        reading = reading_of(job(ended), ended, logs, now=END + HOUR, around=Surroundings(**around))
        return judge(ended, Evidence(reading))

    return verdict


@pytest.mark.parametrize(
    ("files", "around"),
    [
        ([(stamped(1234) + AT_LIMIT, RAN)], {"cpu_time": 1300}),
        ([(stamped(1234, form="[%H:%M:%S]") + AT_LIMIT, RAN)], {"cpu_time": 1300}),
        ([(stamped(1234) + AT_LIMIT, RAN)], {"cpu_time": 4 * RAN}),
        ([(stamped(1234) + AT_LIMIT, RAN)], {}),
        ([(plain_steps(1234), 1234), (AT_LIMIT, RAN)], {"cpu_time": 1300}),
        ([(plain_steps(1234), 1234), ("UserWarning: old API\n" + AT_LIMIT, RAN)], {"cpu_time": 4 * RAN}),
    ],
    ids=["dated lines", "times of day", "it spun", "no accounting", "the file's date", "beside early warnings"],
)
def test_a_hang_that_nobody_watched_is_dated_by_its_logs(verdict, files, around):
    told = verdict(*files, **around)
    assert (told.problem.cause, told.problem.kind, told.remedy.change) == ("time_limit", "hung", None)
    assert told.problem.evidence == (
        "It stopped at step 1,234 of 5,000, and was silent for 7h 39m until its limit. That cost 15 GPU hours"
    )


@pytest.mark.parametrize(
    ("text", "around"),
    [
        (plain_steps(1234), {"cpu_time": 1300}),
        (bars(0, 1234, 5000), {"cpu_time": 1300}),
        (stamped(1234, zone=9 * HOUR), {"cpu_time": 1300}),
        ("Loaded 8 shards\n", {"cpu_time": 20, "siblings": Siblings(longest_run=900)}),
    ],
    ids=["no clock", "a bar", "another time zone", "no loop, but siblings"],
)
def test_where_only_the_cpu_time_shows_a_hang_its_length_is_not_called_exact(verdict, text, around):
    told = verdict((text + AT_LIMIT, RAN), **around)
    assert (told.problem.kind, told.problem.title, told.hang.is_exact) == ("hung", "Probably hung", False)
    assert "silent for about " in told.problem.evidence and "of CPU time" in told.problem.evidence


def test_what_a_monitor_saw_dates_a_hang_that_nothing_else_would(verdict, tmp_path):
    text = plain_steps(1234)
    last = LastLine(text.rindex("step"), END - RAN + 1234)
    observed = Observed(started=END - RAN, last_lines={str(tmp_path / "0.out"): last})
    assert verdict((text + AT_LIMIT, RAN), cpu_time=RAN, observed=observed).hang.seconds == RAN - 1234
    went_on = text + "step 1235/5000 loss 0.5\n" + AT_LIMIT
    assert not verdict((went_on, RAN), cpu_time=RAN, observed=observed).hang


def test_a_hang_that_the_user_cancelled_is_still_cancelled(verdict):
    told = verdict((stamped(1234) + NOTICE.format(""), RAN), state="CANCELLED", cpu_time=1300)
    assert (told.outcome, told.problem.cause, told.problem.kind) == ("cancelled", "cancelled", "hung")
    assert "until it was cancelled" in told.problem.evidence and not told.trouble


@pytest.mark.parametrize(
    ("files", "around"),
    [
        ([(stamped(2879, gap=10) + AT_LIMIT, RAN)], {"cpu_time": RAN}),
        ([(stamped(2879, gap=10) + AT_LIMIT, RAN)], {"cpu_time": 10}),
        ([(stamped(2879, gap=10, zone=-5 * HOUR) + AT_LIMIT, RAN)], {"cpu_time": RAN}),
        ([(stamped(7, gap=HOUR + 60) + AT_LIMIT, RAN)], {"cpu_time": RAN}),
        ([(stamped(2760, gap=10) + "Evaluating\n" + AT_LIMIT, RAN)], {"cpu_time": RAN}),
        ([(plain_steps(1234), RAN - 20), (AT_LIMIT, RAN)], {"cpu_time": 10}),
        ([(plain_steps(1234) + AT_LIMIT, RAN)], {"cpu_time": RAN, "siblings": Siblings(longest_run=900)}),
        ([(lines("downloaded {}/5000", range(1, 99)) + AT_LIMIT, RAN)], {"cpu_time": 60}),
        ([(plain_steps(1234), 1234), (AT_LIMIT, RAN)], {"cpu_time": RAN, "stirred_at": END - 10}),
        ([(plain_steps(1400)[:32768], RAN - 1.5 * HOUR), (AT_LIMIT, RAN)], {"cpu_time": RAN}),
    ],
    ids=[
        "it wrote until the end",
        "so did one that mostly waits",
        "its clock is in another zone",
        "steps of an hour",
        "in its evaluation",
        "by the file's date",
        "slower than its siblings",
        "it waits for the network",
        "its data files grew",
        "a buffer held the rest",
    ],
)
def test_an_honest_timeout_gets_more_time(verdict, files, around):
    told = verdict(*files, **around)
    assert (told.problem.kind, told.remedy.change) == ("out_of_time", "time")


def item(done, seconds):
    return bar(done, 3, seconds=seconds)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (item(0, 0) + item(1, 3) + item(2, 6), "It was in its last"),
        ("Processing 1/3\nProcessing 2/3\nProcessing 3/3\n", "It was in its last"),
        ("Building DAG of jobs...\nJob stats:\ntotal 1\n0 of 1 steps (0%) done\n", "It was in its last"),
        (plain_steps(1234), "Nothing tells when it last wrote"),
    ],
    ids=["tqdm", "items named as they begin", "Snakemake", "no clock, and busy"],
)
def test_where_a_hang_cannot_be_told_from_long_work_the_advice_says_so(verdict, text, words):
    told = verdict((text + AT_LIMIT, RAN), cpu_time=RAN if "step 1/" in text else 1)
    assert (told.problem.kind, told.remedy.change) == ("out_of_time", "time")
    assert words in told.advice and "hang" in told.advice


def test_a_buffer_is_named_as_what_may_explain_a_silence(verdict):
    files = (plain_steps(400)[:8192], HOUR * 2), (AT_LIMIT, RAN)
    told = verdict(*files, setup=Setup(buffers=True), cpu_time=RAN)
    assert told.problem.kind == "out_of_time" and "cannot tell a hang from buffered output" in told.advice


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (plain_steps(40, total=40), "hung_after_finishing"),
        (lines("step {}/40 loss 0.5", range(40)), "hung_after_finishing"),
        (plain_steps(39, total=40), "out_of_time"),
        (bars(0, 39, 40), "out_of_time"),
        (lines("epoch 1/5 batch {}/8 loss 0.5", range(1, 9)), "out_of_time"),
    ],
    ids=["at its total", "counted from 0", "one short", "a bar one short", "only its first epoch"],
)
def test_a_loop_has_finished_only_when_it_has(verdict, text, kind):
    told = verdict((text + AT_LIMIT, RAN), cpu_time=1)
    assert (told.problem.kind == "hung_after_finishing") == (kind == "hung_after_finishing")


def test_what_the_script_prints_as_slurm_ends_it_does_not_date_a_hang(verdict):
    setup = Setup(flow=flow_of("#!/bin/bash\nsrun python train.py\necho All done\n"))
    files = (plain_steps(1234) + "All done\n", RAN), (AT_LIMIT, RAN)
    assert verdict(*files, setup=setup, cpu_time=1300).problem.kind == "hung"
    assert verdict(*files, setup=setup, cpu_time=RAN).problem.kind == "out_of_time"


def test_an_early_line_beside_slurms_notice_announces_no_pause(verdict):
    files = (plain_steps(40, total=40), 40), ("Loading the data\n" + AT_LIMIT, RAN)
    assert verdict(*files, cpu_time=40).problem.kind == "hung_after_finishing"
