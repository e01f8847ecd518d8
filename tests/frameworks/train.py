"""Data-parallel training in which one rank can be told to go wrong: `train.py FAULT RANK`."""

import datetime
import os
import signal
import sys
import time

import torch
from torch import distributed

fault = sys.argv[1]
distributed.init_process_group("gloo", timeout=datetime.timedelta(seconds=float(os.environ.get("PATIENCE", 900))))
rank = distributed.get_rank()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.01)


def load_batch(step):
    if step == 20 and rank == int(sys.argv[2]):
        print("going wrong", file=open("wrong", "w"), flush=True)  # noqa: SIM115
        if fault == "raises":
            raise KeyError("label")
        if fault == "sleeps":
            time.sleep(900)
        while fault == "spins":
            pass
        if fault in ("is-stopped", "is-killed"):
            os.kill(os.getpid(), signal.SIGSTOP if fault == "is-stopped" else signal.SIGKILL)
    time.sleep(0.2)
    return torch.randn(8, 16)


for step in range(1, 10_001):
    loss = model(load_batch(step)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if rank == 0:
        print(f"step {step}/10000 loss {loss.item():.4f}", flush=True)
