"""What the logs of real torchrun and Lightning jobs tell, with no look inside."""

import os
from pathlib import Path

import pytest

from tests.actions.scenes import ended
from tests.jobs import python, reading_when, submit

FRAMEWORKS = Path(os.environ.get("FRAMEWORKS", "/nonexistent"))
pytestmark = pytest.mark.skipif(not FRAMEWORKS.exists(), reason="`make test-frameworks` installs PyTorch")
PREAMBLE = f"export PATH={FRAMEWORKS}/bin:$PATH OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=lo"


def torchrun(lab, fault, *options, ranks=2, patience=900):
    lab.write("train.py", Path(__file__).with_name("train.py").read_text())
    place = f"--master-addr 127.0.0.1 --master-port {lab.port + 9} --nproc-per-node {ranks}"
    body = f"{PREAMBLE} PATIENCE={patience}\ntorchrun {place} {' '.join(options)} train.py {fault} 1"
    return submit(lab, body, "--mem=8G")


def test_the_error_and_the_progress_are_found_in_redirected_ranks(lab):
    job = torchrun(lab, "raises", "--log-dir t --redirects 3")
    ended(lab, job)
    found = lab.json("diagnose", job)
    assert "KeyError" in found["evidence"] and found["log"].endswith("/1/stderr.log")
    assert (found["culprit"]["rank"], found["progress"]["done"]) == (1, 19)


@pytest.mark.parametrize(("fault", "ranks"), [("sleeps", 2), ("spins", 3), ("is-stopped", 2)])
def test_after_a_timeout_the_rank_that_never_reported_is_named(lab, fault, ranks):
    job = torchrun(lab, fault, ranks=ranks, patience=15)
    lab.wait_for(job, "FAILED", timeout=150)
    found = lab.json("diagnose", job)
    assert (found["cause"], found["culprit"]["rank"]) == ("nccl", 1) and "NCCL_DEBUG" not in found["advice"]


async def test_a_rank_that_sleeps_is_noticed_with_no_config(lab):
    job = torchrun(lab, "sleeps")
    reading = await reading_when(lab, job, lambda now: now.silence, timeout=200)
    assert (reading.silence.reason, reading.outlook, reading.forecast.runtime) == ("stuck", "stalled", None)


async def test_lightning_goes_on_by_itself(lab):
    source = """
        import time, lightning, torch

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(1, 1)

            def training_step(self, batch):
                time.sleep(0.2)
                return self.layer(batch).sum()

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)

        print("max_epochs: 1")  # which its bar does not tell
        bar = lightning.pytorch.callbacks.TQDMProgressBar()
        trainer = lightning.Trainer(max_epochs=1, logger=False, callbacks=[bar])
        trainer.fit(Model(), torch.utils.data.DataLoader(torch.zeros(10_000, 1)))
    """
    python(lab, "fit.py", source)
    job = submit(lab, f"{PREAMBLE}\nsrun python -u fit.py", "--mem=8G", "-t10", "--signal=USR1@60")
    reading = await reading_when(lab, job, lambda now: now.forecast and now.forecast.legs, timeout=150)
    assert reading.outlook == "on_track" and reading.forecast.legs >= 3
