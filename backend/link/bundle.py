"""The probe's source as text for a Python that has nothing of svigil's installed: on the login host, or on a node."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from svigil.backend import probe

BOOT = "import sys;exec(eval(sys.stdin.buffer.readline()))"  # runs the Python source on the first line of its input
_ROOT = Path(probe.__file__).parent
_IMPORT = re.compile(r"^ *from (\S+) import (\([^)]*\)|.*)", re.MULTILINE)


def sources() -> dict[str, str]:
    """Of every module of the probe, by name."""
    return {
        ".".join([probe.__name__, *file.relative_to(_ROOT).with_suffix("").parts]): file.read_text("utf-8")
        for file in _ROOT.rglob("[!_]*.py")
    }


def needed_by(*modules: str) -> dict[str, str]:
    """The sources of those modules, and of all that they import from the probe."""
    available = sources()
    needed: dict[str, str] = {}

    def add(name: str) -> None:
        if name in available and name not in needed:
            needed[name] = available[name]
            for module, names in _IMPORT.findall(needed[name]):
                add(module)
                for each in re.findall(r"\w+", names):
                    add(f"{module}.{each}")

    for module in modules:
        add(module)
    return needed


def program(main: str, modules: Mapping[str, str]) -> str:
    """The input with which `python -c BOOT` can import the modules, and runs `main()` in the one named `main`."""
    loader = (_ROOT / "runtime/loader.py").read_text("utf-8")
    return f"{loader!a}\n{json.dumps([main, modules])}\n"
