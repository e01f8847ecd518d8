"""Folders and logs as the frameworks leave them, read by the real probe."""

import os

import pytest
from msgspec import structs

from svigil.backend.checkpoints.find import find_checkpoints
from svigil.backend.model.jobs import Phase, Task, standard_logs
from svigil.backend.model.setup import Setup

START = 1_700_000_000


@pytest.fixture
def save(tmp_path):
    def save(name, after=100, size=1000):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"x" * size)
        os.utime(path, (START + after, START + after))

    return save


@pytest.fixture
def task(tmp_path):
    def task(index=None, log="", out=None, **parameters):
        name = "812" if index is None else f"812_{index}"
        (path := tmp_path / f"slurm-{name}.out").write_text(log.replace("WORK", str(tmp_path)))
        folders = (str(tmp_path), *([str(tmp_path / out)] if out else []))
        return Task(
            id=name,
            job_id="812",
            raw_id=str(812 + (index or 0)),
            spans=() if index is None else (range(index, index + 1),),
            phase=Phase.FAILED,
            started=START,
            ended=START + 1000,
            work_dir=str(tmp_path),
            logs=standard_logs(str(path), str(path)),
            setup=Setup(is_sought=True, folders=folders, parameters=tuple(parameters.items())),
        )

    return task


@pytest.fixture
def find(link, tmp_path):
    async def find(*tasks, **options):
        """By task id: the best, the latest, and the latest's step."""
        found = await find_checkpoints(link, tasks, **options)

        def short(checkpoint):
            return checkpoint and checkpoint.path.removeprefix(f"{tmp_path}/")

        return {key: (short(own.best), short(own.latest), own.latest.step) for key, own in found.items()}

    return find


LAYOUTS = {
    "a plain loop": (["o/last.pt", "o/best.pt"], "step 40: saved o/last.pt", ("o/best.pt", "o/last.pt", 40)),
    "only a best one": (["model_best.pth.tar"], "", ("model_best.pth.tar", "model_best.pth.tar", None)),
    "Lightning": (
        ["c/epoch=1-step=20.ckpt", "c/epoch=2-step=30.ckpt"],
        "Epoch 1, global step 20: 'val_loss' reached 0.4 (best 0.4), "
        "saving model to 'WORK/c/epoch=1-step=20.ckpt' as top 2\n"
        "Epoch 2, global step 30: 'val_loss' reached 0.5 (best 0.4), "
        "saving model to 'WORK/c/epoch=2-step=30.ckpt' as top 2\n",
        ("c/epoch=1-step=20.ckpt", "c/epoch=2-step=30.ckpt", 30),
    ),
    "a loss in the name": (
        ["c/val_loss=0.31.ckpt", "c/val_loss=0.52.ckpt", "c/last.ckpt"],
        "",
        ("c/val_loss=0.31.ckpt", "c/last.ckpt", None),
    ),
    "Trainer": (
        [f"o/checkpoint-{n}/{name}" for n in (500, 1000) for name in ("model.safetensors", "trainer_state.json")],
        "Model weights saved in o/checkpoint-1000/model.safetensors",
        (None, "o/checkpoint-1000", 1000),
    ),
    "Trainer, stopped while it saved": (
        [
            "o/checkpoint-500/model.safetensors",
            "o/checkpoint-500/trainer_state.json",
            "o/checkpoint-999/model.safetensors",
        ],
        "",
        (None, "o/checkpoint-500", 500),
    ),
    "Keras": (
        ["m/01.h5", "m/02.h5"],
        "Epoch 1: val_loss improved from inf to 0.3, saving model to m/01.h5\nEpoch 2: saving model to m/02.h5",
        ("m/01.h5", "m/02.h5", None),
    ),
    "TensorFlow": (["t/ckpt-3.index", "t/ckpt-3.data-00000-of-00001"], "", (None, "t/ckpt-3", None)),
    "orbax": (
        ["r/200/_CHECKPOINT_METADATA", "r/200/params/d/a1", "r/300.orbax-checkpoint-tmp-4/_CHECKPOINT_METADATA"],
        "Finished saving checkpoint (finalized tmp dir) to `WORK/r/200`.",
        (None, "r/200", 200),
    ),
    "DeepSpeed": (
        ["d/global_step70/mp_rank_00_model_states.pt", "d/global_step70/zero_pp_rank_0_optim_states.pt"],
        "[INFO] [Rank 0] Saving model checkpoint: d/global_step70/mp_rank_00_model_states.pt",
        (None, "d/global_step70", 70),
    ),
    "fairseq": (
        ["checkpoints/checkpoint_best.pt", "checkpoints/checkpoint_last.pt"],
        "Saved checkpoint checkpoints/checkpoint_last.pt (epoch 3 @ 900 updates, score 4.1)",
        ("checkpoints/checkpoint_best.pt", "checkpoints/checkpoint_last.pt", 900),
    ),
    "GROMACS": (["md_prev.cpt", "md.cpt"], "Writing checkpoint, step 5000 at Wed", (None, "md.cpt", None)),
    "a name of its own": (
        ["x/agent.cleanrl_model"],
        "model saved to x/agent.cleanrl_model",
        (None, "x/agent.cleanrl_model", None),
    ),
}


@pytest.mark.parametrize(("files", "log", "expected"), LAYOUTS.values(), ids=LAYOUTS)
async def test_each_frameworks_layout(find, task, save, files, log, expected):
    for order, name in enumerate(files):
        save(name, 100 + 10 * order)

    assert await find(task(log=log)) == {"812": expected}


async def test_what_only_looks_like_a_checkpoint(find, task, save):
    for name in (
        "predictions.pt",
        "o/train_data.h5",
        "o/loss.png",
        "o/epoch_3/sample.png",
        "last.pt.tmp",
        "o/table.pkl",
    ):
        save(name)
    save("o/empty.pt", size=0)
    save("pretrained.pt", after=-500)
    save("o/of_a_later_job.pt", after=5000)

    assert await find(task(out="o", log="Saved the model's curve to o/loss.png\nSaving model to o/gone.pt")) == {}


async def test_one_outside_the_jobs_folder_is_found_by_the_log(link, task, tmp_path_factory):
    (path := tmp_path_factory.mktemp("scratch") / "a b.pt").write_bytes(b"12345")
    os.utime(path, (START + 5, START + 5))

    found = (await find_checkpoints(link, [task(log=f"\x1b[32mSaving model to '{path}'\x1b[0m")]))["812"]

    assert (found.latest.path, found.latest.size, found.latest.modified) == (str(path), 5, START + 5)
    assert not found.is_guess


async def test_one_that_only_appeared_in_its_folder_is_a_guess(link, task, save):
    save("last.pt")

    assert (await find_checkpoints(link, [task()]))["812"].is_guess


async def test_a_pipe_with_a_checkpoints_name_is_not_opened(find, task, tmp_path):
    os.mkfifo(tmp_path / "last.pt")

    assert await find(task(log="saved last.pt")) == {}


@pytest.mark.parametrize(
    "name", ["c/812_{index}.pt", "c/task{index}/last.pt", "c/model_lr{lr}.pt", "c/lr={lr}/epoch=1.ckpt"]
)
async def test_in_a_shared_folder_each_task_gets_what_is_named_after_it(find, task, save, name):
    rates = {1: 0.1, 2: 0.01, 3: 0.001}
    names = {index: name.format(index=index, lr=rates[index]) for index in (1, 2)}
    for each in names.values():
        save(each)

    found = await find(*(task(index, out="c", lr=lr) for index, lr in rates.items()))

    assert found == {f"812_{index}": (None, each, None) for index, each in names.items()}


@pytest.mark.parametrize("log", ["", "saved c/model_1.pt"])
async def test_what_two_tasks_may_have_written_belongs_to_neither(find, task, save, log):
    save("c/model_1.pt")

    assert await find(task(1, log, "c", seed=1), others=[task(2, log, "c", seed=2)]) == {}


async def test_a_task_whose_siblings_are_not_known_gets_no_folder_that_they_may_share(find, task, save):
    save("c/last.pt")

    assert await find(task(1, out="c")) == {}


async def test_the_folders_of_arguments_and_of_runs_tell_siblings_apart(find, task, save, tmp_path):
    for name in ("a/last.pt", "b/last.pt", "runs/x/checkpoints/last.ckpt"):
        save(name)

    found = await find(
        task(1, out="a"), task(3), others=[task(2, out="b")], run_folders={"812_3": f"{tmp_path}/runs/x/tb"}
    )

    assert found == {"812_1": (None, "a/last.pt", None), "812_3": (None, "runs/x/checkpoints/last.ckpt", None)}


async def test_of_two_jobs_that_follow_each_other_in_one_folder_the_later_has_what_it_wrote(find, task, save):
    save("o/last.pt", after=20)
    earlier = structs.replace(task(out="o"), id="811", job_id="811", started=START - 900, ended=START - 1)

    assert await find(earlier, task(out="o")) == {"812": (None, "o/last.pt", None)}


async def test_an_earlier_attempts_checkpoint_counts_from_its_start(find, task, save):
    save("o/last.pt", after=-500)

    assert await find(task(out="o"), since={"812": START - 600}) == {"812": (None, "o/last.pt", None)}
