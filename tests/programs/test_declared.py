"""How real programs spell the option that resumes them, read through the probe and the child process."""

import pytest

from svigil.backend.programs.calls import calls_of
from svigil.backend.programs.edits import PLACE
from svigil.backend.programs.python.child import examine
from svigil.backend.programs.routes import Routes
from svigil.backend.programs.sources import read_sources

SCRIPT = "#!/bin/bash\npython train.py\n"
UNASKED = "unasked"
HF = "from transformers import HfArgumentParser\nargs = HfArgumentParser(TrainingArguments).parse()\n"
PROGRAMS = {
    "p.add_argument('-r', '--resume', default='', type=str)": "--resume {}",
    "p.add_argument('--resume', action='store_true')": "--resume",
    "p.add_argument('--resume-from', type=Path)": "--resume-from {}",
    "p.add_argument('--resume', type=str2bool, default=False)": "--resume True",
    "p.add_argument('--resume', action='store_true'); p.add_argument('--resume_path')": "--resume",
    "p.add_argument('--ckpt'); state = torch.load(args.ckpt)": "--ckpt {}",
    "p.add_argument('--start'); trainer.fit(model, ckpt_path=args.start)": "--start {}",
    "@click.option('--continue/--no-continue', default=False)\ndef main(): ...": "--continue",
    "@click.option('--restore', type=click.Path())\ndef main(): ...": "--restore {}",
    "flags.DEFINE_string('restore_checkpoint', None, 'From where')": "--restore_checkpoint {}",
    "import typer\ndef main(lr: float = 1, resume_from: Path | None = None): ...\ntyper.run(main)": "--resume-from {}",
    "import typer\n@app.command()\ndef go(again: bool = typer.Option(False, '--resume')): ...": "--resume",
    "import fire\ndef train(resume_from_checkpoint: str = None): ...\nfire.Fire(train)": "--resume_from_checkpoint {}",
    "import tyro\n@dataclass\nclass Args:\n    resume: bool = False": "--resume",
    "import draccus\n@dataclass\nclass Args:\n    resume: bool = field(default=False)": "--resume True",
    "if '--resume' in sys.argv: load()": "--resume",
    "LightningCLI(Model)": "--ckpt_path {}",
    f"{HF}trainer.train(resume_from_checkpoint=args.resume_from_checkpoint)": "--resume_from_checkpoint {}",
    "p.add_argument('--resume')\nif args.resume:\n  if isfile(args.resume): checkpoint = torch.load(args.resume)": (
        "--resume {}"
    ),
    # These resume by themselves.
    "if os.path.exists('last.pt'):\n    model.load_state_dict(torch.load('last.pt'))": UNASKED,
    "try:\n    state = pickle.load(open(path))\nexcept FileNotFoundError:\n    pass": UNASKED,
    "trainer.fit(model, ckpt_path='last')": UNASKED,
    "trainer.fit(model, ckpt_path=last if last.exists() else None)": UNASKED,
    "trainer.train(resume_from_checkpoint=get_last_checkpoint(out))": UNASKED,
    "step = manager.latest_step()": UNASKED,
    "p.add_argument('--auto_resume', default=True, action=argparse.BooleanOptionalAction)": UNASKED,
    # These only look as if they could.
    f"{HF}trainer.train()": "",
    "p.add_argument('--checkpoint'); torch.save(state, args.checkpoint)": "",
    "p.add_argument('--ckpt', help='pretrained weights'); torch.load(args.ckpt)": "",
    "p.add_argument('--wandb-resume'); p.add_argument('--restart', type=int)": "",
    "def helper(resume=False): ...": "",
    "if os.path.exists(cache):\n    rows = np.load(cache)": "",
    "print 'not Python 3'": "",
}


def way(sources, folder):
    route = Routes(SCRIPT, sources).of({"PWD": (str(folder),)}, None)
    return UNASKED if route.is_unasked else " ".join(route.words).replace(PLACE, "{}")


@pytest.mark.parametrize(("source", "expected"), PROGRAMS.items())
def test_the_option_that_resumes(source, expected):
    declared, _ = examine("/w/train.py", "/w", {"/w/train.py": source})

    assert way({"/w/train.py": declared}, "/w") == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"train.py": "from utils.opts import parse", "utils/opts.py": "p.add_argument('--resume')"}, "--resume {}"),
        (
            {
                "train.py": "@hydra.main(config_path='conf', config_name='train')\ndef main(cfg): ...",
                "conf/train.yaml": "lr: 0.1\nwandb:\n  resume: allow\ntrainer:\n  resume_from: null\n",
            },
            "trainer.resume_from='{}'",
        ),
        ({}, ""),
    ],
)
async def test_a_programs_own_modules_and_config_are_read_and_nothing_is_run(link, tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text + f"\nopen('{tmp_path}/ran', 'w')" * name.endswith(".py"))

    sources = await read_sources(link, calls_of(SCRIPT, {"PWD": (str(tmp_path),)}))

    assert way(sources, tmp_path) == expected
    assert not (tmp_path / "ran").exists()
