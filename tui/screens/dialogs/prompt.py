"""A question from the login: a password, a second factor, or whether to trust a host."""

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Input, Static

from svigil.backend.model.text import printable_lines
from svigil.tui.screens.base import Dialog


class PromptScreen(Dialog[str]):
    """Dismisses with the answer, or with None if the user declines."""

    AUTO_FOCUS = "Input"
    DEFAULT_CSS = """
    PromptScreen .long { margin-top: 1; max-height: 50vh; }
    PromptScreen Input { margin: 1 0; }
    """
    leave_label = "don't log in"

    def __init__(self, question: str, secret: bool) -> None:
        super().__init__("ssh", [("enter", "send")])
        self._question = printable_lines(question.replace("\r\n", "\n").strip())
        self._secret = secret

    def body(self) -> ComposeResult:
        yield VerticalScroll(Static(Content(self._question)), classes="long")
        answer = Input(password=self._secret)
        answer.cursor_blink = False
        yield answer

    def on_mount(self) -> None:
        self.query_one(VerticalScroll).anchor()  # the question itself comes last

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.dismiss(event.value)
