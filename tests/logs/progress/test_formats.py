import pytest

from tests.logs.samples import bar, bars, lines, read

SB3 = """\
------------------------------
| rollout/           |       |
|    ep_rew_mean     | 81.1  |
| time/              |       |
|    fps             | 1024  |
|    iterations      | 2     |
|    time_elapsed    | {0}   |
|    total_timesteps | {0}000 |
| train/             |       |
|    n_updates       | 10    |
|    loss            | 0.5   |
------------------------------"""
YOLO = "       3/10      2.1G      1.018      3.009      1.465     2     640"
YOLO_HEADER = "      Epoch    GPU_mem   box_loss   cls_loss   dfl_loss  Instances       Size\n"
YOLO_VALIDATION = "     Class     Images  Instances      Box(P          R      mAP50  mAP50-95)"
LAMMPS = "LAMMPS (2 Aug 2023)\nrun 100\n Step Temp Press\n 0 1.0 2.0\n 100 1.1 2.0\nLoop time of 1 on 1 procs\n"
HF_LOSS = "\n{'loss': 1.2, 'learning_rate': 1e-05, 'epoch': 0.1}\n"

# name: (log, done, total, fraction of the whole run)
FORMATS = {
    "tqdm": (bars(0, 30, 120), 30, 120, 0.25),
    "tqdm with no total": (lines("\r{0}it [00:{0},  1.00it/s]", range(10, 20)), 19, None, None),
    "tqdm with scaled units": ("\r 25%|██  | 1.50k/6.00k [00:30<01:30, 50.0frames/s]", 1500, 6000, 0.25),
    "tqdm with no drawing": ("Epoch 3: 50% 425/850 [17:15<17:00,  2.49s/it, v_num=0]\n", 425, 850, None),
    "tqdm through a logger": (
        "10:00:00.1 [I] Progress on: 3.00kit/12.0kit rate:1.1s/it remaining:2:45:00 elapsed:55:00 postfix:-\n",
        *(3000, 12000, 0.25),
    ),
    "a download before the loop": (
        "\rmodel.safetensors: 100%|██| 440M/440M [00:03<00:00, 134MB/s]\n" + bars(0, 4, 4, "Map") + bars(0, 5, 50),
        *(5, 50, 0.1),
    ),
    "a checkpoint bar after it": (bars(0, 5, 50) + bars(0, 3, 900, "Saving shards"), 5, 50, 0.1),
    "epochs around batches": (
        "".join(bar(e, 10, "Epochs", 20 * e) + "\n" + bars(0, 20 if e < 2 else 10, 20) for e in range(3)),
        *(10, 20, 0.25),
    ),
    "unnamed nested bars": (
        "".join(bar(e, 10, seconds=20 * e).replace("1.00it/s", "20.00s/it") + bars(0, 20, 20) for e in range(4)),
        *(3, 10, 0.3),
    ),
    "unnamed bars for training and validation": ((bars(0, 100, 100) + bars(0, 30, 30)) * 3, 100, 100, None),
    "one bar after another": (bars(0, 40, 40) + bars(0, 20, 80), 20, 80, 0.25),
    "Hugging Face in evaluation": (bars(0, 50, 200) + HF_LOSS + bars(0, 300, 400), 50, 200, 0.25),
    "Hugging Face, second run": (bars(0, 50, 50) + HF_LOSS + bars(0, 4, 40) + HF_LOSS, 4, 40, 0.1),
    "Hugging Face, finished": (
        bars(0, 50, 50) + HF_LOSS + bar(50, 50) + "\n{'train_runtime': 50.0, 'epoch': 3.0}\n" + bars(0, 10, 10),
        *(50, 50, 1),
    ),
    "Hugging Face with no bar": ("  Num Epochs = 4\n" + HF_LOSS + HF_LOSS.replace("0.1", "1.0"), 1, 4, 0.25),
    "Lightning": (
        "max_epochs: 4\n"
        + bars(0, 2, 2, "Sanity Checking DataLoader 0")
        + bars(0, 10, 10, "Epoch 0", "v_num=1")
        + bars(0, 10, 10, "Epoch 1", "v_num=1")
        + bars(0, 40, 60, "Validation DataLoader 0"),
        *(10, 10, 0.5),
    ),
    "Lightning's rich bar": ("Epoch 1/3  ━━━━━╸━━━━ 50/100 0:00:50 • 0:00:50 1.00it/s v_num: 0.000\n", 50, 100, 0.375),
    "Keras 2": ("Epoch 3/10\n" + lines("\r{}/20 [====>.....] - ETA: 3s - loss: 0.5\b\b\b", range(11)), 10, 20, 0.25),
    "Keras 3": (
        "Epoch 3/10\n\x1b[1m10/20\x1b[0m \x1b[32m━━\x1b[0m\x1b[37m━━\x1b[0m \x1b[1m3s\x1b[0m 9ms/step - loss: 0.5\n",
        *(10, 20, 0.25),
    ),
    "Keras, a line for each epoch": (
        lines("Epoch {}/10\n20/20 - 4s - loss: 0.5 - val_loss: 0.6 - 4s/epoch - 200ms/step", range(1, 4)),
        *(20, 20, 0.3),
    ),
    "Keras 1": (lines("Epoch {}/10\n - 4s - loss: 0.5 - acc: 0.6", range(1, 4)), 3, 10, 0.3),
    "Keras, then evaluate": (
        lines("Epoch {}/2\n20/20 [=====] - 4s 9ms/step - loss: 0.5", (1, 2))
        + "5/5 [=====] - 0s 9ms/step - loss: 0.5\n",
        *(20, 20, 1),
    ),
    "Megatron": (
        lines(" iteration {:8}/    1000 | consumed samples: 640 | lm loss: 2.6E+00 | loss scale: 1.0 |", (90, 100))
        + " validation loss at iteration 100 | lm loss value: 2.5E+00 |\nsaving checkpoint at iteration 100 to x\n",
        *(100, 1000, 0.1),
    ),
    "nanoGPT": (
        "max_iters = 5000\nstep 0: train loss 4.2, val loss 4.2\n"
        + lines("iter {}: loss 2.4, time 20.00ms, mfu 9.00%", range(0, 501, 10))
        + "step 500: train loss 2.1, val loss 2.2\niter 510: loss 2.4, time 20.00ms, mfu 9.00%\n",
        *(510, 5000, 0.102),
    ),
    "llm.c": (
        lines("step {:4}/20000 | loss 3.3 (+0.1z)| norm 0.3 | lr 6e-04 | 130.2 ms", (99, 100)),
        100,
        20000,
        0.005,
    ),
    "torchtitan": (
        "INFO - Trainer is initialized with sequence length 512, total steps 200 (warmup 20)\n"
        + lines("[titan] 2025-03-01 10:00:{0},000 - root - INFO - \x1b[31mstep: {0}  \x1b[32mloss:  8.3", (10, 20)),
        *(20, 200, 0.1),
    ),
    "MMEngine": (
        "03/01 10:00:00 - mmengine - INFO - Epoch(train)  [2][ 50/100]  eta: 0:04:10  time: 1.0000  data_time: 0.1\n"
        "03/01 10:00:09 - mmengine - INFO - Epoch(val) [2][ 5/10]  eta: 0:00:01  time: 0.2  data_time: 0.1\n",
        *(50, 100, 0.375),
    ),
    "MMCV": ("2021-03-01 10:00:00,1 - mmdet - INFO - Epoch [1][50/7330]\tlr: 2e-03, loss: 1.2\n", 50, 7330, None),
    "Detectron2": (
        lines("[03/01 10:00:00 d2.utils.events]:  eta: 1:00:00  iter: {}  total_loss: 1.2  lr: 0.01", (19, 39)),
        *(39, None, None),
    ),
    "timm": (
        "Scheduled epochs: 10\nTrain: 2 [  50/100 ( 50%)]  Loss: 2.7 (2.7)  Time: 0.2s, 5000.00/s\n"
        "Test: [   0/48]  Time: 1.9 (1.9)  Loss:  0.88 (0.88)\n",
        *(50, 100, 0.25),
    ),
    "fairseq": (
        lines("2025-03-01 10:00:00 | INFO | train_inner | epoch 001:    {} / 487 loss=4.6, num_updates=9", (100, 200)),
        *(200, 487, None),
    ),
    "fairseq's JSON": (
        lines('[train_inner][INFO] - {{"epoch": 2, "update": 1.5, "loss": "0.2", "num_updates": "{}"}}', (100, 200)),
        *(200, None, None),
    ),
    "Ultralytics": (YOLO_HEADER + bars(0, 20, 20, YOLO) + bars(0, 4, 4, YOLO_VALIDATION), 20, 20, 0.3),
    "Ultralytics' own bar": (f"\r\x1b[K{YOLO}: 50% ━━━━━━────── 10/20 1.6it/s 6.2s<6.2s\n", 10, 20, 0.25),
    "YOLOv5": (
        "  Epoch  gpu_mem  box  obj  cls  labels  img_size\n"
        + bars(0, 10, 20, "      0/9      3.5G    0.04    0.06    0.02    200    640"),
        10,
        20,
        0.05,
    ),
    "Stable-Baselines3": (lines(SB3, (2, 4)), 4000, None, None),
    "CleanRL": (
        "total_timesteps=10000\n" + lines("global_step={}, episodic_return=[21.]\nSPS: 500", (1200, 2500)),
        *(2500, 10000, 0.25),
    ),
    "epoch and step": (lines("Epoch [3/10], Step [{}/600], Loss: 0.1", (200, 300)), 300, 600, 0.25),
    "epoch and step from 0": (lines("epoch {}/10 step 50/100 loss 0.1", (0, 1, 2)), 50, 100, 0.25),
    "a step that runs on through the epochs": (
        "".join(f"epoch {step // 100 + 1}/10 step {step}/1000 loss 0.1\n" for step in range(50, 251, 50)),
        *(250, 1000, 0.25),
    ),
    "a bar that runs on through the epochs": (
        "".join(f"\nEpoch {e + 1}/10\n" + bars(10 * e, 10 * e + 9, 100, postfix="loss=1") for e in range(3)),
        *(29, 100, 0.29),
    ),
    "PyTorch's MNIST example": (lines("Train Epoch: 2 [{}/60000 (1%)]\tLoss: 0.1", (0, 640)), 640, 60000, None),
    "PyTorch's DCGAN example": (lines("[1/5][{}/100]\tLoss_D: 1.1\tLoss_G: 3.2", (0, 50)), 50, 100, 0.1),
    "PyTorch's language model": (
        "| epoch   1 |   200/ 2983 batches | lr 20.00 | ms/batch 15.0 | loss  7.6\n",
        200,
        2983,
        None,
    ),
    "pix2pix": (lines("(epoch: 2, iters: {}, time: 0.1, data: 0.002) G_GAN: 0.9", (100, 200)), 200, None, None),
    "epochs alone": (lines("Epoch {}/50 - train loss: 0.3, val loss: 0.4", range(1, 6)), 5, 50, 0.1),
    "epochs alone, in a bar": (bars(0, 5, 50, "Epoch", "loss=0.2"), 5, 50, 0.1),
    "epochs beside a best value": (lines("Epoch {}/50 | best acc 0.9", (4, 5)), 5, 50, 0.1),
    "a step before its epoch": (lines("[step={}/5000,epoch=0]", (400, 500)), 500, 5000, 0.1),
    "PyTorch's CIFAR tutorial": (lines("[2, {:5}] loss: 1.3", (2000, 4000)), 4000, None, None),
    "XGBoost": (lines("[{}]\tvalidation_0-logloss:0.5", (1, 2, 3)), 3, None, None),
    "a job that only evaluates": (bars(0, 10, 100, "Evaluating"), 10, 100, 0.1),
    "a job that only prepares": (bars(0, 400, 1600, "Extracting features"), 400, 1600, 0.25),
    "episodes": (lines("Episode {}\tAverage reward: 21.5", (10, 20)), 20, None, None),
    "items": (lines("Processing {}/400: scan.nii", range(1, 101)), 100, 400, 0.25),
    "thousands": (lines("step {},000/50,000 loss 0.2", (4, 5)), 5000, 50000, 0.1),
    "ordinals": (lines("current step: {}th", (5, 6)), 6, None, None),
    "Optuna": (lines("Trial {} finished with value: 0.6. Best is trial 1.", (5, 6)), 6, None, None),
    "thousands as K": (lines("step:{}K ep:20 loss:0.3", (1, 2)), 2000, None, None),
    "epochs spelled oddly": (lines("Epochs: {} | Train Loss: 0.3", (2, 3)), 3, None, None),
    "steps spelled oddly": (lines("{} steps, loss 0.3", (100, 200)), 200, None, None),
    "epochs with a validation loss": (lines("Epoch {}/10, Validation Loss: 0.3", (2, 3)), 3, 10, 0.3),
    "epochs beside a score": (lines("Epoch {0} loss 0.2 accuracy: [98{0}/1000]", (2, 3)), 3, None, None),
    "epochs in one of a script's stages": (
        "Step 1/3: preparing\nStep 2/3: training\n" + lines("Epoch {}/10 loss 0.3", (1, 2)),
        *(2, 10, 0.2),
    ),
    "epochs beside DeepSpeed's timer": (
        "Epoch 2/10 loss 0.3\n[INFO] epoch=0/micro_step=10/global_step=10, RunningAvgSamplesPerSec=9.5\n",
        *(2, 10, 0.2),
    ),
    "an epoch as a bar's label": (bars(0, 50, 100, "[3/10]", "loss=0.3"), 50, 100, 0.25),
    "Lightning, finished": (bars(0, 9, 9, "Epoch 4", "v_num=1") + "`Trainer.fit` stopped: `max_epochs=5`\n", 9, 9, 1),
    "a table of epochs": (
        "epoch  train_loss  valid_loss  time\n" + lines("{}  0.3  0.4  00:10", (1, 2)),
        2,
        None,
        None,
    ),
    "Keras under srun --label": ("0: Epoch 3/10\n0: 10/20 [==>..] - ETA: 3s - loss: 0.5\n", 10, 20, 0.25),
    "Snakemake through a logger": (lines("[2025-03-01 10:00:00] INFO {} of 8 steps (25%) done", (1, 2)), 2, 8, 0.25),
    "Ultralytics with no bar": (YOLO_HEADER + YOLO + "\n", 3, 10, 0.3),
    "a bare count": (lines("[{}/100] scan.nii", (20, 30)), 30, 100, 0.3),
    "a percentage": (lines("Progress: {}%", (20, 30)), 30, 100, 0.3),
    "GROMACS' log": (
        "   nsteps                         = 50000\n"
        + lines("           Step           Time\n  {}  10.00000\n", (0, 5000)),
        *(5000, 50000, 0.1),
    ),
    "GROMACS' screen": (
        "50000 steps,    100.0 ps.\n\rimb F  1% step 5000, will finish Sat Mar  1 12:00:00 2025",
        *(5000, 50000, 0.1),
    ),
    "LAMMPS": (LAMMPS + "run 900\n Step Temp Press\n 100 1.1 2.0\n 250 1.2 2.0\n", 250, 1000, 0.25),
    "OpenFOAM": (
        lines("Time = {}\n\nGAMG:  Solving for p, No Iterations 2\nExecutionTime = 1 s  ClockTime = 1 s", (0.1, 0.2)),
        *(0.2, None, None),
    ),
    "Snakemake": ("Job stats:\ntotal    8\n" + lines("{} of 8 steps (25%) done", (1, 2)) + bars(0, 9, 10), 2, 8, 0.25),
    "Nextflow": (
        "executor >  slurm (3)\n"
        "[90/8d8f22] process > align (2) [ 25%] 1 of 4\n[-        ] process > tree [  0%] 0 of 4\n"
        "executor >  slurm (5)\n[90/8d8f22] process > align (4) [100%] 4 of 4 ✔\n[cc/7f8659] tree (1) | 0 of 4\n",
        *(4, 8, 0.5),
    ),
}
NO_LOOP = {
    "downloads": "\rDownloading: 50%|██  | 220M/440M [00:03<00:03, 70.0MB/s]" + bars(0, 2, 2, "Loading shards"),
    "preparation": bars(0, 40, 90, "Tokenizing train dataset") + bars(0, 9, 9, "Loading train images"),
    "settings": "Namespace(epochs=10, batch_size=32, log_step=5)\nbatch: 32\nsave_steps: 500\nwarmup steps: 100\n",
    "a dumped config": "train:\n  epoch: 200\n  step: 30\n  batch: 64\n",
    "a native stack": lines("frame #{}: c10::Error::Error() + 0x57 (0x7f in libc10.so)", range(5)),
    "a checkpoint's name": "Resuming from epoch 19, step 4000\nEpoch 19 has been evaluated\n",
    "ranks": lines("rank {}/4 is ready", range(4)),
    "dates and ranks": "Started 03/01/2025 on rank 1/4\nInitializing distributed: GLOBAL_RANK: 0, MEMBER: 1/2\n",
}


@pytest.mark.parametrize("name", FORMATS)
def test_the_main_loop_is_followed(name):
    text, *expected = FORMATS[name]
    latest = read(text).progress.trace.latest
    assert [latest.done, latest.total, latest.fraction] == pytest.approx(expected)


@pytest.mark.parametrize("name", NO_LOOP)
def test_a_log_with_no_loop_has_no_progress(name):
    assert read(NO_LOOP[name]).progress.trace is None


@pytest.mark.parametrize(
    ("name", "metrics"),
    [
        ("Hugging Face in evaluation", {"loss": 1.2, "learning_rate": 1e-5}),
        ("Keras, a line for each epoch", {"loss": 0.5, "val_loss": 0.6}),
        ("nanoGPT", {"train_loss": 2.1, "val_loss": 2.2, "loss": 2.4, "mfu": 9}),
        ("Stable-Baselines3", {"ep_rew_mean": 81.1, "loss": 0.5}),
        ("CleanRL", {"episodic_return": 21}),
        ("Ultralytics", {"box_loss": 1.018, "cls_loss": 3.009, "dfl_loss": 1.465}),
        ("timm", {"loss": 2.7}),
        ("Megatron", {"loss": 2.6}),
    ],
)
def test_metrics_are_picked_up_beside_the_counter(name, metrics):
    assert read(FORMATS[name][0]).progress.trace.latest.metrics.items() >= metrics.items()


def test_a_users_pattern_outranks_every_other_loop():
    text = lines("shot {} of 80, misfit 0.25", (19, 20)) + bars(0, 9, 10, "train")
    pattern = r"shot (?P<done>\d+) of (?P<total>\d+), misfit (?P<misfit>\S+)"
    latest = read(text, progress=(pattern,)).progress.trace.latest
    assert (latest.done, latest.total, latest.fraction, latest.metrics) == (20, 80, 0.25, {"misfit": 0.25})


@pytest.mark.parametrize("raised", ["KeyError: 0.1", "ValueError: nan", "[rank0]: AssertionError: loss 7 is too high"])
def test_an_exception_is_no_metric(raised):
    text = lines("step {}/80 loss=0.5 rel_error=0.25", (19, 20)) + f"{raised}\n"
    assert read(text).progress.trace.latest.metrics == {"loss": 0.5, "rel_error": 0.25}
