"""Every key of the monitor. Bindings, the footer, the help, the palette and the reference are all made from this."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from svigil.backend.config.files import did_you_mean
from svigil.backend.errors import InputError

_NAMED = re.compile(
    r"((ctrl|alt|shift)\+)*(up|down|left|right|home|end|pageup|pagedown|enter|escape|tab|space|backspace|delete|insert|f\d\d?)"
    r"|((ctrl|alt)\+)+\w|\S"
)
_SHOWN = {
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "escape": "esc",
    "shift+tab": "s-tab",
    "pageup": "pgup",
    "pagedown": "pgdn",
}


class Key(NamedTuple):
    name: str  # as in the config's [keys]
    keys: str  # separated by spaces; the first is the one shown
    action: str  # of the monitor's screen
    help: str
    footer: str = ""  # its label, when the selection gives it a place there

    @property
    def shown(self) -> list[str]:
        return [_SHOWN.get(key, key) for key in self.keys.split()] or ["none"]


GROUPS = {
    "Fix": (
        Key("cancel", "c", "act('cancel')", "Cancel, or send a signal", "cancel"),
        Key("requeue", "r", "act('requeue')", "Requeue, with changes", "requeue"),
        Key("extend", "e", "act('extend')", "Extend the time limit", "extend"),
        Key("hold", "H", "act('hold')", "Hold"),
        Key("release", "U", "act('release')", "Release", "release"),
        Key("update", "m", "act('update')", "Change a waiting job", "change"),
        Key("mark", "space", "mark", "Mark, to act on several", "mark"),
        Key("dismiss", "d", "dismiss_concern", "Dismiss a line of Needs you", "dismiss"),
    ),
    "Move": (
        Key("up", "up k", "move(0, -1)", "Up"),
        Key("down", "down j", "move(0, 1)", "Down"),
        Key("left", "left h", "move(-1, 0)", "Left"),
        Key("right", "right l", "move(1, 0)", "Right"),
        Key("page_up", "pageup ctrl+b", "page(-1)", "A page up"),
        Key("page_down", "pagedown ctrl+f", "page(1)", "A page down"),
        Key("first", "home g", "leap(-1)", "To the start"),
        Key("last", "end G", "leap(1)", "To the end; in the log, follow"),
        Key("next_pane", "tab", "cycle(1)", "Next pane"),
        Key("previous_pane", "shift+tab", "cycle(-1)", "Previous pane"),
        Key("enter", "enter", "enter", "Into the grid, then the log", "open"),
        Key("back", "escape", "back", "Back, or clear marks or filter", "back"),
        Key("trouble", "t", "trouble", "Next troubled task", "trouble"),
        Key("fold", "F", "fold", "Unfold or fold a campaign", "unfold"),
        Key("zoom", "z", "zoom", "Zoom this pane", "zoom"),
    ),
    "Log": (
        Key("next_error", "n", "jump(False)", "Next error, or next match", "next error"),
        Key("previous_error", "N", "jump(True)", "Previous error or match"),
        Key("find", "/", "find", "Search the whole log", "find"),
        Key("stream", "o", "stream", "Other logs: stderr, ranks", "other logs"),
        Key("wrap", "w", "wrap", "Wrap long lines", "wrap"),
        Key("copy", "y", "copy", "Copy the found or shown lines"),
        Key("copy_path", "Y", "copy_path", "Copy the log's path"),
        Key("pager", "O", "pager", "Open the log in $PAGER", "pager"),
        Key("attempts", "a", "open('attempts')", "Earlier attempts and their logs", "attempts"),
    ),
    "Look": (
        Key("news", "S", "open('news')", "What happened while you were away", "news"),
        Key("compare", "v", "open('compare')", "Compare the runs of a sweep", "compare"),
        Key("plot", "p", "open('plot')", "Plots and W&B", "plot"),
        Key("details", "i", "open('details')", "Details and script", "info"),
        Key("inspect", "I", "open('inspection')", "Look inside: ranks and stacks", "inspect"),
        Key("why", "W", "open('waiting')", "Why it waits", "why"),
        Key("shell", "!", "shell", "A shell in the job, on its node", "shell"),
        Key("open", "b", "open_server", "Open its notebook or server", "open server"),
        Key("usage", "u", "open('usage')", "Live CPU, memory and GPU use", "usage"),
        Key("estimate", "E", "open('estimate')", "Set the expected rate"),
        Key("filter", "f", "filter", "Filter the jobs", "filter"),
        Key("colleagues", "@", "colleagues", "List colleagues' jobs too", "colleagues"),
        Key("sort", "s", "sort", "Sort the jobs another way"),
        Key("history", "A", "open('history')", "History and efficiency", "history"),
        Key("capacity", "P", "open('capacity')", "Partitions, nodes and free capacity", "capacity"),
        Key("journal", "J", "open('journal')", "Journal of actions", "journal"),
    ),
    "svigil": (
        Key("refresh", "R", "poll", "Ask Slurm now"),
        Key("cluster", "C", "app.switch_cluster", "Switch to another cluster"),
        Key("theme", "T", "app.next_theme", "Next theme"),
        Key("palette", ": ctrl+p", "app.command_palette", "Command palette"),
        Key("help", "?", "help", "Help", "help"),
        Key("quit", "q ctrl+c", "app.quit", "Quit", "quit"),
    ),
}
_ADDED_LATER = frozenset({"why", "inspect", "compare", "fold", "colleagues", "shell", "pager", "open", "news"})


def keymap(remapped: Mapping[str, str]) -> dict[str, Key]:
    """By name, with the config's `[keys]` laid over the defaults."""
    keys = {key.name: key for group in GROUPS.values() for key in group}
    for name, spelled in remapped.items():
        if name not in keys:
            raise InputError(
                f"[keys] has no action {name!r}", did_you_mean(name, keys) or "docs/reference/keys.md lists them."
            )
        words = [word if len(word) == 1 else word.lower() for word in re.split(r",\s*(?=\S)|\s+", spelled.strip())]
        if wrong := [word for word in words if not _NAMED.fullmatch(word)]:
            raise InputError(f"[keys] {name}: {wrong[0]!r} is not a key", 'Write it like "x", "ctrl+x" or "f5".')
        keys[name] = keys[name]._replace(keys=" ".join(dict.fromkeys(words)))
    # A key that the user has bound wins over a default that came later.
    taken = {word for name in remapped for word in keys[name].keys.split()}
    for name in _ADDED_LATER - remapped.keys():
        keys[name] = keys[name]._replace(keys=" ".join(word for word in keys[name].keys.split() if word not in taken))
    owners = dict.fromkeys("123456789", "a line of Needs you")
    for key in keys.values():
        for word in key.keys.split():
            if owners.setdefault(word, key.name) != key.name:
                raise InputError(
                    f"[keys]: {word!r} is both {owners[word]} and {key.name}", "Give one of them another key."
                )
    return keys
