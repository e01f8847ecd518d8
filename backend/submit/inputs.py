"""All that a submission is made of, as digests, to tell whether an interrupted one was the same."""

import hashlib
from collections.abc import Mapping, Sequence

from svigil.backend.cluster import Cluster
from svigil.backend.errors import InputError
from svigil.backend.probe.host import inherited
from svigil.backend.submit.files.copies import digest_of
from svigil.backend.submit.files.transfer import Item
from svigil.backend.submit.script import Script

Inputs = Mapping[str, str]
"""By the name that the user knows each one by: `the script`, `$LR` or `./train.py`."""


async def file_digests(items: Sequence[Item]) -> dict[Item, str]:
    try:
        return {item: await digest_of(item.local) for item in items if item.size >= 0}
    except OSError as error:
        raise InputError(f"Cannot put {error.filename}: {error.strerror}", "Check the path after --put.") from None


async def inputs_of(cluster: Cluster, script: Script, text: str, files: Mapping[Item, str] | None) -> Inputs:
    """`text` is the script as Slurm gets it. `files` is None for a job that runs in the current folder."""
    variables = await cluster.link.remote(inherited.digests)()
    exported = script.options.get("export", "ALL").split(",")
    exports_all = "ALL" in map(str.upper, exported)
    return {
        "the script": fingerprint(text),
        "the options": fingerprint(sorted(script.command_line.items())),
        "the folder that it runs in": fingerprint(files is None),
        **{f"./{item.name}": digest for item, digest in (files or {}).items()},
        **{
            f"${name}": digest
            for name, digest in variables.items()
            if exports_all or name in exported or name.startswith("SBATCH_")
        },
    }


def salted(inputs: Inputs, salt: str) -> Inputs:
    """For storing. A variable may hold a password, whose plain digest could be looked up."""
    return {name: fingerprint((salt, digest)) for name, digest in inputs.items()}


def differences(earlier: Inputs, present: Inputs) -> list[str]:
    return [name for name in {**present, **earlier} if earlier.get(name) != present.get(name)]


def fingerprint(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]
