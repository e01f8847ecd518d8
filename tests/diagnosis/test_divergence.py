"""A loss that has exploded, and the healthy curves that look most like it."""

import math
import random

import pytest

from svigil.backend.diagnosis.divergence import exploded_loss
from svigil.backend.evidence.reading import reading_of
from svigil.backend.model.setup import Flow, Setup
from tests.logs.samples import read
from tests.monitor.queues import job, task

FORMS = ["step {n}/900 loss {loss:.4f}", "Epoch [1/1] Iter [{n}/900] train_loss: {loss:.4e}", "iter {n}: loss={loss:g}"]


def falling(n):
    return 0.8 + 4 / n


def diagnosis(loss, form=FORMS[0], last=300):
    noise = random.Random(1)
    text = "".join(form.format(n=n, loss=loss(n) * noise.uniform(0.9, 1.1)) + "\n" for n in range(1, last + 1))
    return exploded_loss([read(text).progress.trace])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "loss",
    [
        lambda n: falling(n) if n < 240 else 21_704,
        lambda n: falling(n) * 1.1 ** max(0, n - 150),
        lambda n: 2 * 1.05**n,
        lambda n: 1e6 if n == 1 else falling(n) if n < 200 else 500,
        lambda n: falling(n) if n < 100 else 10 ** (5 + n % 7),
    ],
    ids=["at once", "gradually", "from the start", "after a huge first loss", "wildly"],
)
def test_a_loss_that_has_exploded_and_stays_there_has_diverged(loss, form):
    found = diagnosis(loss, form)
    assert (found.cause, found.kind, found.fix) == ("nan_loss", "exploded", "none")


def program(explodes):
    return "".join(f"step {n}/40 loss {1.7 ** (n - 13) if explodes and n > 13 else 0.5}\n" for n in range(1, 41))


def diagnosis_of_task(texts, state, flow):
    logs = [read(text) for text in texts]
    now = logs[-1].changed_at
    own = task(
        "7", state, logs[0].path, started=now - 60, ended=None if state == "RUNNING" else now, setup=Setup(flow=flow)
    )
    return reading_of(job(own), own, logs, now=now).diagnosis


def with_bars(explodes):
    bar = "\rEpoch {0}/5: {1:3.0%}|#| {2}/8 [00:01<00:01, 9.5it/s]"
    laps = ("".join(bar.format(epoch, n / 8, n) for n in range(0, 9, 2)) for epoch in range(1, 6))
    losses = [1.1, 4.9, 342, 23_899, 1.7e6] if explodes else [0.5] * 5
    return "".join(f"{lap}\nepoch {n + 1}: train loss {losses[n]}\n" for n, lap in enumerate(laps))


@pytest.mark.parametrize(
    ("texts", "state", "flow", "kind"),
    [
        ([program(False) + program(True) + program(False)], "COMPLETED", Flow(programs=3), "exploded"),
        ([program(False), program(True), program(False)], "COMPLETED", Flow(programs=3), "exploded"),
        ([program(False) * 3], "COMPLETED", Flow(programs=3), None),
        ([program(True) + program(False)], "RUNNING", Flow(programs=3), None),
        ([program(True) + program(False)], "COMPLETED", Flow(programs=2, retries=True), None),
    ],
    ids=["in a row", "side by side", "healthy", "while the next one runs", "a second try"],
)
def test_any_of_a_scripts_programs_may_have_diverged(texts, state, flow, kind):
    found = diagnosis_of_task(texts, state, flow)
    assert (found and found.kind) == kind
    assert not found or found.evidence.endswith(("since step 19", "since step 20"))


@pytest.mark.parametrize(("explodes", "kind"), [(True, "exploded"), (False, None)])
def test_so_may_one_that_prints_its_loss_between_the_laps_of_a_bar(explodes, kind):
    found = diagnosis_of_task([with_bars(False), with_bars(explodes), with_bars(False)], "COMPLETED", Flow(programs=3))
    assert (found and found.kind) == kind
    assert not found or found.evidence.endswith("since step 24")


def test_the_evidence_says_from_what_and_since_when():
    text = "".join(f"step {n}/90 loss {0.84 if n < 24 else 21704}\n" for n in range(1, 31))
    assert exploded_loss([read(text).progress.trace]).evidence == (
        "loss went from 0.84 to 21,704, and has been high since step 24"
    )


@pytest.mark.parametrize(
    ("loss", "form"),
    [
        (lambda n: 5000 if 100 < n < 140 else falling(n), FORMS[0]),
        (lambda n: 5000 if n > 296 else falling(n), FORMS[0]),
        (lambda n: falling(n) if n < 270 else 1e9 * math.exp((270 - n) / 2), FORMS[0]),
        (lambda n: 5 - n, FORMS[0]),
        (lambda n: 9e9 / n, FORMS[0]),
        (lambda n: 0.001 * n, FORMS[0]),
        (lambda n: 40 / n + n / 5, "epoch {n}/900 loss 0.01 val_loss {loss:.3f}"),
        (lambda n: 0.01 * n**2, "step {n}/900 loss {loss:.3f} reward 12.5"),
        (lambda n: 0.01 * n**2, "step {n}/900 loss 0.5 kl_loss {loss:.3f}"),
        (lambda n: 2.0 ** (n // 20), "step {n}/900 loss 0.5 loss scale {loss:.1f}"),
    ],
    ids=[
        "a spike that has passed",
        "a spike that has only begun",
        "a spike that is passing",
        "a negative loss",
        "a large loss",
        "a small loss that grows",
        "overfitting",
        "a value function",
        "one term",
        "the loss scale",
    ],
)
def test_a_healthy_loss_has_not_diverged(loss, form):
    assert diagnosis(loss, form) is None


@pytest.mark.parametrize(
    ("losses", "state", "has_diverged"),
    [
        ([1.1, 4.9, 342, 23_899, 1.7e6], "COMPLETED", True),
        ([2.3, 1.4, 0.9, 0.7, 810, 790], "COMPLETED", True),
        ([1.1, 4.9, 342, 23_899, 1.7e6], "RUNNING", False),
        ([2.3, 1.4, 0.9, 0.7, 810], "COMPLETED", False),
        ([2.3, 1.4, 0.9, 810, 40], "COMPLETED", False),
        ([2.3, 810, 790, 1.4, 0.9], "COMPLETED", False),
    ],
    ids=["growing", "level", "with time to recover", "only the last", "recovering", "recovered"],
)
def test_a_run_of_few_epochs_has_diverged_if_it_finishes_so(losses, state, has_diverged):
    text = "".join(f"epoch {n}: train loss {loss}\n" for n, loss in enumerate(losses, 1))
    found = diagnosis_of_task([text], state, Flow())
    assert (found and found.kind) == ("exploded" if has_diverged else None)
