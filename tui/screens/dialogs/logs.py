"""Pick one of a task's logs."""

import posixpath
from collections import Counter

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import OptionList

from svigil.backend.model.jobs import LogFile, Task
from svigil.backend.model.reading import Reading
from svigil.backend.model.text import counted, plain
from svigil.tui.screens.base import Dialog
from svigil.tui.view.spans import shortened_path
from svigil.tui.widgets.options import Options

LONGEST_LABEL = 24
PATH_WIDTH = 38


class LogsScreen(Dialog[str]):
    """The log with the evidence comes first, so that it is not one among 512."""

    DEFAULT_CSS = """
    LogsScreen #frame OptionList {
        border: none; padding: 0; margin: 1 0; max-height: 16; background: $surface;
        text-wrap: nowrap; text-overflow: ellipsis;
    }
    """

    def __init__(self, task: Task, reading: Reading, shown: str | None) -> None:
        super().__init__(f"{counted(len(task.logs), 'log')} of {task.name} {task.id}", [("enter", "open")])
        evidence = reading.diagnosis and reading.diagnosis.finding
        self._folder = task.work_dir
        self._errors = Counter(finding.path for finding in reading.findings)
        self._logs = sorted(task.logs, key=lambda log: not (evidence and evidence.path == log.path))
        self._shown = shown

    def body(self) -> ComposeResult:
        width = min(LONGEST_LABEL, max(len(log.label) for log in self._logs))
        options = Options(*(self._row(log, width) for log in self._logs))
        options.highlighted = next((place for place, log in enumerate(self._logs) if log.path == self._shown), 0)
        yield options

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._logs[event.option_index].path)

    def _row(self, log: LogFile, width: int) -> Content:
        inside = log.path.startswith(self._folder + "/")
        path = shortened_path(plain(posixpath.relpath(log.path, self._folder) if inside else log.path), PATH_WIDTH)
        errors = self._errors[log.path]
        return Content.assemble(
            f"{plain(log.label)[:width]:{width}}  ",
            (f"{path:{PATH_WIDTH}}  ", "dim"),
            (counted(errors, "error") if errors else "", "bold"),
        )
