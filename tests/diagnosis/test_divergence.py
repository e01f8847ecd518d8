"""A loss that has exploded, and the healthy curves that look most like it."""

import math
import random

import pytest

from svigil.backend.diagnosis.divergence import exploded_loss
from tests.logs.samples import read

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
