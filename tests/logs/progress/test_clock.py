from itertools import pairwise

import pytest

from tests.logs.samples import read

EPOCHS = range(1, 7)


def gaps(text):
    """From each timed sample to the next."""
    times = [sample.seconds for sample in read(text).progress.trace.samples if sample.seconds is not None]
    return [round(b - a) for a, b in pairwise(times)]


@pytest.mark.parametrize(
    ("first", "second", "seconds"),
    [
        ("[ Fri Jan 31 23:59:50 2025 ]", "[ Sun Feb  2 00:00:10 2025 ]", 86_420),
        ("31-Jan-2025 23:59:50", "01-Feb-2025 00:00:10", 20),
        ("01/31 12:59:50 PM", "01/31 01:00:10 PM", 20),
        ("01/31 11:59:50 PM", "02/01 12:00:10 AM", 20),
        ("02/03/2025 23:59:50", "03/03/2025 00:00:10", 20),
        ("time: 1700000000.5,", "time: 1700000020.5,", 20),
    ],
)
def test_timestamps_in_other_spellings(first, second, seconds):
    assert gaps(f"{first} step 10 loss 2.0\n{second} step 20 loss 1.9\n") == [seconds]


def test_snakemakes_count_is_timed_by_the_date_above_it():
    text = "".join(f"[Mon Mar  3 10:0{n}:00 2025]\nFinished job {n}.\n{n} of 9 steps ({n}0%) done\n" for n in (1, 3, 4))
    assert gaps(text) == [120, 60]


def test_a_printed_counter_is_timed_by_the_logger_that_always_precedes_it():
    assert gaps("".join(f"2025-03-03 10:0{n}:00 INFO shuffled\nstep {n}/9 loss 2.0\n" for n in EPOCHS)) == [60] * 3


@pytest.mark.parametrize(
    "line",
    [
        "Epoch {n}/9\n - 70s - loss: 0.5 - acc: 0.8",
        "Epoch {n}/9 | loss 0.5 | time: 70.0s",
        "Epoch {n}/9 loss 0.5, took 1m 10s",
        "Epoch {n}/9 | loss 0.5 | time: {sum}s",
    ],
)
def test_epochs_are_timed_by_how_long_they_say_they_took(line):
    found = gaps("".join(line.format(n=n, sum=70 * n) + "\n" for n in EPOCHS))
    assert len(found) >= 3 and set(found) == {70}


@pytest.mark.parametrize(
    "text",
    [
        "Mon Mar  3 10:00:00 2025\n" + "".join(f"step {n}/9 loss 2.0\n" for n in EPOCHS),
        "".join(f"step {n}/9 loss 2.0, will finish Mon Mar  3 10:0{n}:00 2025\n" for n in EPOCHS),
        "".join(f"Epoch {n}0/90 loss 0.5 time: 70.0s\n" for n in EPOCHS),
        "".join(f"Epoch {n}/9 loss 0.5 data time: 0.1s\n" for n in EPOCHS),
    ],
    ids=["a banner", "an arrival", "of one epoch or ten", "of a part"],
)
def test_what_only_looks_like_a_clock_is_none(text):
    assert gaps(text) == []


@pytest.mark.parametrize(
    ("line", "first", "left"),
    [("Epoch {}/9", 1, 7), ("Epoch {}/9 loss 0.5", 1, 6), ("Epoch {}/9", 0, 7), ("Epoch {}/9 loss 0.5", 0, 6)],
)
def test_an_epoch_that_has_only_begun_is_still_to_do(line, first, left):
    trace = read("".join(line.format(first + n) + "\n" for n in range(3))).progress.trace
    assert trace.goal - trace.samples[-1].position + trace.under_way == left


def test_an_open_ended_bar_of_the_start_up_gives_way_to_the_epochs():
    chunks = "".join(f"\rProcessing chunks: {n}it [00:0{n},  1.00it/s]" for n in range(6))
    assert read(chunks + "\n" + "".join(f"Epoch {n}/9 loss 0.5\n" for n in EPOCHS)).progress.trace.goal == 9
