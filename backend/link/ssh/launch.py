"""The command that starts the probe, whichever shell the account has."""

import shlex

from svigil.backend.errors import LinkError
from svigil.backend.link.bundle import BOOT
from svigil.backend.link.ssh.tools import last_words
from svigil.backend.link.transport import RefusedError

# All that the login shell sees, and the same to sh, csh and fish. The script follows on the first line of input.
COMMAND = """exec /bin/sh -c 'read -r script; eval "$script"'"""
# The system's own first: it is on a local disk, and needs no module.
PYTHONS = ["/usr/bin/python3", "python3", "/usr/libexec/platform-python", *(f"python3.{n}" for n in range(14, 5, -1))]
NO_PYTHON = "svigil-found-no-python"


def script(python: str | None) -> bytes:
    words = (
        f'"$HOME"/{shlex.quote(name[2:])}' if name.startswith("~/") else shlex.quote(name)
        for name in ([python] if python else [*PYTHONS, "python"])
    )
    recent = "import sys;sys.exit(sys.version_info<(3,6))"
    return (
        f"""for python in {" ".join(words)}; do "$python" -I -S -c '{recent}' </dev/null 2>/dev/null &&"""
        f""" exec "$python" -I -S -c '{BOOT}'; done; echo {NO_PYTHON} >&2\n"""
    ).encode()


def failure(alias: str, python: str | None, said: str) -> LinkError:
    """Why the probe did not start after a good login."""
    if NO_PYTHON in said:
        return RefusedError(
            f"{alias} has no Python 3.6 or later {f'at {python}' if python else 'on its PATH'}",
            "Give the path of one as `python` in this cluster's profile, `[clusters.NAME]` in the config.",
        )
    return LinkError(
        f"svigil's helper did not start on {alias}: {last_words(said) or 'the shell ended without a word'}",
        f"Check that `ssh {alias} true` works, and that no start-up file there reads input or starts another shell.",
    )
