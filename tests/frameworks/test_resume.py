"""Real Lightning and the real Trainer go on from the checkpoints that svigil finds."""

import pytest

from tests.actions.scenes import ended, flag, latest_job, runs, time_out, unflag
from tests.actions.test_resume import succeeds
from tests.frameworks.test_torchrun import FRAMEWORKS, pytestmark  # noqa: F401
from tests.jobs import python, submit, tasks_of
from tests.waiting import until

LIGHTNING = """
import argparse, os, time, lightning, torch

class Model(lightning.LightningModule):
    def __init__(self, lr):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(4, 1)
    def on_train_start(self):
        print(args.lr, "resumed" if self.global_step else "from zero", file=open("runs", "a"), flush=True)
    def on_load_checkpoint(self, checkpoint):
        assert checkpoint["hyper_parameters"]["lr"] == args.lr
    def training_step(self, batch, _):
        time.sleep(0.1)
        self.trainer.should_stop = not os.path.exists("slow")
        loss = (self.layer(batch) - batch.sum(1, keepdim=True)).square().mean()
        self.log("loss", loss)
        return loss
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--ckpt")
args = parser.parse_args()
data = torch.utils.data.DataLoader(torch.randn(64, 4), 8)
lightning.Trainer(max_epochs=5000, log_every_n_steps=4).fit(Model(args.lr), data, ckpt_path=args.ckpt)
"""
TRAINER = """
import os, time, torch, transformers
from transformers import HfArgumentParser

class Model(torch.nn.Linear):
    def forward(self, x, labels):
        time.sleep(0.1)
        return {"loss": (super().forward(x)[:, 0] - labels).square().mean()}

class Witness(transformers.TrainerCallback):
    def on_train_begin(self, args, state, control, **_):
        print(args.learning_rate, "resumed" if state.global_step else "from zero", file=open("runs", "a"), flush=True)
    def on_step_end(self, args, state, control, **_):
        control.should_training_stop = not os.path.exists("slow")

[args] = HfArgumentParser(transformers.TrainingArguments).parse_args_into_dataclasses()
data = [{"x": x, "labels": x.sum()} for x in torch.randn(64, 4)]
trainer = transformers.Trainer(Model(4, 1), args, train_dataset=data, callbacks=[Witness])
trainer.train(resume_from_checkpoint=args.resume_from_checkpoint)
"""
SETTINGS = "--max_steps 9000 --save_steps 10 --save_total_limit 2 --report_to none --use_cpu"


@pytest.mark.parametrize(
    ("source", "options", "saved"),
    [
        (LIGHTNING, "--lr", "lightning_logs/*/checkpoints/*.ckpt"),
        (TRAINER, f"{SETTINGS} --output_dir out/$SLURM_ARRAY_TASK_ID --learning_rate", "out/*/*/trainer_state.json"),
    ],
    ids=["Lightning", "Trainer"],
)
def test_two_runs_time_out_and_each_resumes_from_its_own_checkpoint(lab, source, options, saved):
    python(lab, "train.py", source)
    flag(lab, "slow")
    body = f"rates=(0.001 0.01)\n{FRAMEWORKS}/bin/python train.py {options} ${{rates[$SLURM_ARRAY_TASK_ID]}}"
    job = submit(lab, body, "--array=0-1", "--nodelist=node1", "--mem=4G", "--time=20")
    until(lambda: len({path.parents[1] for path in lab.work.glob(saved)}) == 2, timeout=300)
    time_out(lab, f"{job}_0", f"{job}_1")
    ended(lab, job)
    unflag(lab, "slow")

    assert [task["remedy"]["change"] for task in tasks_of(lab, job).values()] == ["resume", "resume"]
    succeeds(lab, "requeue", job, "--resume")

    lab.wait_for(latest_job(lab), "COMPLETED", timeout=300)
    assert runs(lab) == ["0.001 from zero", "0.001 resumed", "0.01 from zero", "0.01 resumed"]
