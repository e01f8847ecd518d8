"""The story of a sweep, with real Lightning."""

import pytest

from tests.compare.test_story import CURVE, the_story
from tests.frameworks.test_torchrun import FRAMEWORKS, pytestmark  # noqa: F401

LIGHTNING = f"""{CURVE}
import lightning, torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
    def training_step(self, batch, _):
        self.log("loss", loss_at(self.current_epoch + 1), prog_bar=True)
        return self.layer(batch).square().mean()
    def validation_step(self, batch, _):
        self.log("val_loss", loss_at(self.current_epoch + 1))
    def on_train_epoch_start(self):
        self.logger.save()
        wait_at(self.current_epoch)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)

data = torch.utils.data.DataLoader(torch.randn(32, 4), 8)
saving = [ModelCheckpoint(args.out, "best", monitor="val_loss"), ModelCheckpoint(args.out, "last")]
trainer = lightning.Trainer(max_epochs=40, log_every_n_steps=2, logger=CSVLogger(args.out), callbacks=saving)
trainer.fit(Model(), data, data, ckpt_path=args.resume)
"""


@pytest.mark.timeout(900)
def test_with_lightning(lab):
    the_story(lab, LIGHTNING, f"{FRAMEWORKS}/bin/python", "best.ckpt", "--mem=3G", timeout=300)
