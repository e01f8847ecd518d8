"""`[notify]`: how events are announced."""

from typing import Annotated, Literal

from svigil.backend.config.table import Duration, Table, about
from svigil.backend.model.events import Kind


class NotifySettings(Table, frozen=True):
    events: Annotated[
        tuple[Kind, ...], about("Which to announce: `failed`, `cancelled`, `errors`, `warning`, `finished`.")
    ] = tuple(Kind)
    toast: Annotated[bool, about("Show each event in a corner of the monitor.")] = True
    bell: Annotated[bool, about("Ring the terminal's bell, which makes tmux flag the window.")] = True
    title: Annotated[bool, about("Keep the queue's tally in the terminal's title.")] = True
    desktop: Annotated[
        Literal["auto", "osc9", "osc777", "osc99", "off"],
        about("The escape sequence for a desktop notification. `auto` goes by the terminal."),
    ] = "auto"
    command: Annotated[
        str | tuple[str, ...] | None,
        about("Run on this machine for each event, with its JSON on stdin: a shell line, or a list of words."),
    ] = None
    quiet_for: Annotated[
        Duration, about("After a notification, more of the same are gathered for this long and told as one.")
    ] = Duration(300)
