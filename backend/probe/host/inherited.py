"""Digests of the variables that a job would inherit, which tell whether two submissions had the same settings."""

import hashlib
import os
import re
from typing import Dict

from svigil.backend.probe.host.variables import for_job
from svigil.backend.probe.runtime.wire import raw

# These describe a login, a terminal or a shell, and differ between any two of them.
_INCIDENTAL = re.compile(
    r"_.*|(?:SSH|TMUX|ZELLIJ|BYOBU|XDG_SESSION|DBUS|VSCODE|KITTY|ITERM|WEZTERM|ALACRITTY|KONSOLE|GNOME|VTE|WT"
    r"|STARSHIP|ATUIN|DIRENV|FZF|LC|TERM|PROMPT|SYSTEMD|JOURNAL)(?:_.*)?|.*_(?:PID|TTY|SOCK|SOCKET|SESSION|SESSION_ID)"
    r"|SHLVL|(?:OLD)?PWD|STY|WINDOW(?:ID)?|TERMCAP|TERMINFO|COLORTERM|COLORFGBG|LS_COLORS|COLUMNS|LINES|PS\d|LANG"
    r"|HIST(?:FILE|SIZE|FILESIZE|CONTROL|TIMEFORMAT)|LESS(?:OPEN|CLOSE)?|PAGER|EDITOR|VISUAL|BROWSER|GIT_ASKPASS"
    r"|(?:WAYLAND_)?DISPLAY|XAUTHORITY|XDG_RUNTIME_DIR|TMPDIR|MOTD_SHOWN|MAIL|(?:REMOTE)?HOST|HOSTNAME|INVOCATION_ID"
    r"|KRB5CCNAME|SLURM_JWT"
)


def digests() -> Dict[str, str]:
    """By name. No value leaves this machine."""
    return {
        name: hashlib.sha256(raw(_without_repeats(value) if name.endswith("PATH") else value)).hexdigest()
        for name, value in for_job(None, []).items()
        if not _INCIDENTAL.fullmatch(name)
    }


def _without_repeats(folders: str) -> str:
    """A shell inside another runs the same start-up files again, and so adds the same folders again."""
    return os.pathsep.join(dict.fromkeys(folders.split(os.pathsep)))
