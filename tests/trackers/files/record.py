"""Writes `recorded/` with the real packages, which tests lack: `tensorflow-cpu tensorboard mlflow`."""

import lzma
import math
import os
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import keras
import mlflow
import numpy

recorded = Path(__file__).with_name("recorded")
shutil.rmtree(recorded, ignore_errors=True)

model = keras.Sequential([keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")])
model.compile(keras.optimizers.SGD(0.1), "mse")
data = numpy.ones((1, 1)), numpy.full((1, 1), 2.5)
model.fit(
    *data,
    epochs=3,
    validation_data=data,
    callbacks=[keras.callbacks.TensorBoard(recorded / "keras", write_graph=False)],
)

os.environ["MLFLOW_ALLOW_FILE_STORE"] = "true"
mlflow.set_tracking_uri((recorded / "mlruns").as_uri())
with mlflow.start_run():
    mlflow.log_params({"lr": 0.01, "opt/name": "adam"})
    for step in range(3):
        mlflow.log_metric("val/loss", 0.5**step, step=step)

store = recorded / "mlflow.db"
mlflow.set_tracking_uri(f"sqlite:///{store}")
for lr in (0.1, 0.01):
    with mlflow.start_run():
        mlflow.log_params({"lr": lr, "opt/name": "adam", "prompt": "long " * 1000})
        for step, loss in enumerate([1, lr, math.inf, math.nan]):
            mlflow.log_metric("val/loss", loss, step=step)
with closing(sqlite3.connect(store, isolation_level=None)) as database:
    database.executescript(
        "UPDATE runs SET user_id = '', artifact_uri = ''; UPDATE experiments SET artifact_location = '';"
        "DELETE FROM tags WHERE key != 'mlflow.runName'; VACUUM"
    )
store.with_suffix(".db.xz").write_bytes(lzma.compress(store.read_bytes()))
store.unlink()

# These tell where it was recorded, and by whom.
for tags in recorded.glob("mlruns/*/*/tags"):
    shutil.rmtree(tags)
for meta in recorded.rglob("meta.yaml"):
    meta.write_text(re.sub(r"(?m)^(artifact_\w+|user_id): .*\n", "", meta.read_text()))
