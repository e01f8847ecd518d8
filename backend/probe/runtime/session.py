"""What the client learns about the login host when the link opens."""

import importlib
import os
import pwd
import sys
import time
from typing import Any, Dict, List, Optional

# Nearly every link uses these. What is loaded here is inherited by each worker, which then need not compile it.
from svigil.backend.probe.host import commands, installation, records  # noqa: F401


def hello(programs: Dict[str, List[str]], login: bool, setup: Optional[str]) -> Dict[str, Any]:
    commands.STAND_INS.update(programs)
    try:
        account = pwd.getpwuid(os.getuid())
        user = account.pw_name
        shell = account.pw_shell
    except KeyError:
        user = os.environ.get("USER", str(os.getuid()))
        shell = ""
    if login:
        from svigil.backend.probe.runtime import login_shell

        login_shell.adopt_environment(os.environ.get("SHELL") or shell or "/bin/sh", setup)
    home = os.path.expanduser("~")
    return {
        "user": user,
        "home": home,
        "hostname": os.uname().nodename,
        "state_home": os.environ.get("XDG_STATE_HOME") or os.path.join(home, ".local", "state"),
        "slurm_conf": os.environ.get("SLURM_CONF", ""),
        "time": time.time(),
    }


def load(modules: List[str]) -> None:
    """Compile some of the probe ahead of its use, while the client waits for something else."""
    for module in modules:
        importlib.import_module("svigil.backend.probe." + module)


def python() -> str:
    return "{}.{}".format(*sys.version_info)
