"""What the client learns about the login host when the link opens."""

import os
import pwd
import time
from typing import Any, Dict, List

from svigil.backend.link.probe import commands


def hello(programs: Dict[str, List[str]]) -> Dict[str, Any]:
    commands.STAND_INS.update(programs)
    home = os.path.expanduser("~")
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        user = os.environ.get("USER", str(os.getuid()))
    return {
        "user": user,
        "home": home,
        "hostname": os.uname().nodename,
        "state_home": os.environ.get("XDG_STATE_HOME") or os.path.join(home, ".local", "state"),
        "slurm_conf": os.environ.get("SLURM_CONF", ""),
        "time": time.time(),
    }
