"""OpenSSH's own programs, asked a quick question."""

import asyncio
import os
import shutil

from svigil.backend.errors import LinkError
from svigil.backend.link.pipe import ProcessPipe
from svigil.backend.link.transport import RefusedError

TIMEOUT = 30  # `Match exec` in a config can run anything


async def consult(*argv: str, **variables: str) -> tuple[int | None, str, str]:
    """The exit status, stdout and stderr."""
    if not shutil.which(argv[0]):
        raise RefusedError(f"{argv[0]} was not found", "Install the OpenSSH client.")
    pipe = await ProcessPipe.start(argv, {**os.environ, **variables})
    try:
        pipe.stdin.close()
        async with asyncio.timeout(TIMEOUT):
            output = await pipe.stdout.read()
    except TimeoutError:
        raise LinkError(f"`{' '.join(argv)}` did not answer within {TIMEOUT} s") from None
    finally:
        said = await pipe.close(at_once=not pipe.stdout.at_eof())
    return pipe.status, os.fsdecode(output), said


def last_words(stderr: str, count: int = 2) -> str:
    return "; ".join([line.strip().rstrip(".") for line in stderr.splitlines() if line.strip()][-count:])
