"""Lightning's defaults and Hugging Face's Trainer: is the ranking that of their own files?"""

import json

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.actions.scenes import ended
from tests.frameworks.test_torchrun import FRAMEWORKS, pytestmark  # noqa: F401
from tests.jobs import python, submit

LIGHTNING = """
import sys, lightning, torch

class Model(lightning.LightningModule):
    def __init__(self, lr):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(4, 1)
    def training_step(self, batch, _):
        return (self.layer(batch) - batch.sum(1, keepdim=True)).square().mean()
    def validation_step(self, batch, _):
        self.log("val_loss", self.training_step(batch, _))
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)

data = torch.utils.data.DataLoader(torch.randn(64, 4), 8)
logger = lightning.pytorch.loggers.CSVLogger(".") if sys.argv[3:] else True
lightning.Trainer(max_epochs=5, logger=logger).fit(Model(float(sys.argv[2])), data, data)
"""
TRAINER = """
import sys, torch, transformers

class Model(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": (super().forward(x)[:, 0] - labels).square().mean()}

data = [{"x": x, "labels": x.sum()} for x in torch.randn(64, 4)]
settings = transformers.TrainingArguments(
    sys.argv[4], learning_rate=float(sys.argv[2]), max_steps=60, eval_strategy="steps", eval_steps=20, save_steps=20,
    logging_steps=10, report_to="none", use_cpu=True,
)
transformers.Trainer(Model(4, 1), settings, train_dataset=data, eval_dataset=data).train()
"""


def sweep(lab, source, rest=""):
    python(lab, "train.py", source)
    body = f"rates=(0.001 0.1 0.01)\n{FRAMEWORKS}/bin/python train.py --lr ${{rates[$SLURM_ARRAY_TASK_ID]}} {rest}"
    job = submit(lab, body, "--array=0-2%1" if rest == "--csv" else "--array=0-2", "--nodelist=node1", "--mem=4G")
    lab.wait_for(job, "COMPLETED", timeout=200)
    ended(lab, job)
    found = lab.json("compare", job)
    assert [run["parameters"] for run in found["runs"]] == [{"lr": 0.1}, {"lr": 0.01}, {"lr": 0.001}], found
    return found


def test_lightnings_default_logger(lab):
    found = sweep(lab, LIGHTNING)

    theirs = [EventAccumulator(str(each)).Reload().Scalars("val_loss") for each in lab.work.glob("lightning_logs/*")]
    assert [run["best"] for run in found["runs"]] == sorted(min(event.value for event in run) for run in theirs)
    assert {run["source"] for run in found["runs"]} == {"TensorBoard"}


def test_lightnings_csv_logger(lab):
    assert {run["source"] for run in sweep(lab, LIGHTNING, "--csv")["runs"]} == {"Lightning CSV"}


def test_hugging_faces_trainer(lab):
    found = sweep(lab, TRAINER, "--output_dir out/$SLURM_ARRAY_TASK_ID")

    state = json.loads((lab.work / "out/1/checkpoint-60/trainer_state.json").read_text())
    assert found["runs"][0]["best"] == min(entry["eval_loss"] for entry in state["log_history"] if "eval_loss" in entry)
    assert (found["metric"], found["runs"][0]["source"]) == ("eval_loss", "Trainer state")
