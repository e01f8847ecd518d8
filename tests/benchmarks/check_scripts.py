"""What `check` says of each script in a folder: `python -m tests.benchmarks.check_scripts FOLDER`.

Each is checked alone in an empty folder, with no Slurm on the PATH. Whether an error is false is for the reader to say.
"""

import asyncio
import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.link import Link, LocalTransport
from svigil.backend.submit.check.check_context import gather
from svigil.backend.submit.check.checklist import run_checklist
from svigil.backend.submit.script import Script


async def main(paths):
    cluster = Cluster(Link(LocalTransport()), Config(), Profile())
    tally = Counter()
    for path in paths:
        script = Script.load(path, {})
        for each in run_checklist(await gather(cluster, script)).findings:
            tally[each.severity, each.rule] += 1
            source = script.text.split("\n")[each.line - 1].strip() if each.line else ""
            print(f"{each.severity} {each.rule} {path.name}:{each.line} {each.message} | {source[:100]}")
    await cluster.close()
    print(f"{len(paths)} scripts:", *(f"{count} {' '.join(kind)}" for kind, count in sorted(tally.items())), sep="\n  ")


if __name__ == "__main__":
    scripts = sorted(Path(sys.argv[1]).resolve().iterdir())
    with tempfile.TemporaryDirectory() as programs, tempfile.TemporaryDirectory() as folder:
        for name in ("bash", "sh", "python3"):
            Path(programs, name).symlink_to(shutil.which(name))
        os.environ["PATH"] = programs
        os.chdir(folder)
        asyncio.run(main(scripts))
