"""Reads a Python program's file, the modules of its own that it imports, and its Hydra config."""

import asyncio
import json
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice

import msgspec

from svigil.backend.link import Link
from svigil.backend.probe.host import files
from svigil.backend.programs.calls import Call
from svigil.backend.programs.declared import Declared, Option

CHILD = "svigil.backend.programs.python.child"
LONGEST = 1 << 18
MOST_PROGRAMS = 8
PATIENCE = 30

Sources = Mapping[str, Declared]  # by the path of the program's file
_Answers = dict[str, tuple[Declared, list[str]]]


def declared_by(call: Call, sources: Sources) -> Declared:
    """Return what the program's source declares, or else what is known of it by its name."""
    if "mdrun" in call.words[:1] or call.name.startswith("mdrun"):
        return Declared(resumes_by=Option("-cpi"))
    if call.name in ("fairseq-train", "fairseq-hydra-train"):
        return Declared(resumes_unasked=True)
    declared = next((sources[path] for path in call.source_paths if path in sources), Declared())
    # With this option, the programs that follow Hugging Face's examples ignore the checkpoints that they find.
    return declared._replace(resumes_unasked=False) if "--overwrite_output_dir" in call.words else declared


async def read_sources(link: Link, calls: Iterable[Call]) -> Sources:
    """Raises HostError."""
    folders = {path: call.command.folder for call in calls for path in call.source_paths}
    texts = await _read(link, folders)
    folders = {path: folders[path] for path in islice(texts, MOST_PROGRAMS)}
    answers = await _examine(folders, texts) if folders else {}
    if more := await _read(link, (path for _, others in answers.values() for path in others)):
        answers = await _examine(folders, texts | more)
    return {path: declared for path, (declared, _) in answers.items()}


async def _read(link: Link, paths: Iterable[str]) -> dict[str, str]:
    wanted = {path: (path, 1e18) for path in paths}
    return await link.remote(files.read_unchanged)(wanted, LONGEST) if wanted else {}


async def _examine(folders: Mapping[str, str], texts: Mapping[str, str]) -> _Answers:
    """A child that fails tells nothing, so the user is asked."""
    with suppress(OSError, TimeoutError, ValueError):
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", CHILD),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,
        )
        try:
            answer, _ = await asyncio.wait_for(child.communicate(json.dumps([folders, texts]).encode()), PATIENCE)
        finally:
            if child.returncode is None:
                child.kill()
        return msgspec.convert(json.loads(answer), _Answers)
    return {}
