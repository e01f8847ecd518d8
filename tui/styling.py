"""From the words that rows are styled with to what the terminal gets."""

from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.filter import LineFilter
from textual.strip import Strip

from svigil.themes.glyphs import to_ascii
from svigil.themes.palette import Palette
from svigil.tui.view.spans import Row


class Inks(dict[str, Style]):
    """A theme's styles, by words such as `bad bold on-cursor`."""

    def __init__(self, palette: Palette) -> None:
        super().__init__()
        self._colors = {role: Color.parse(color).rich_color for role, color in palette.colors.items()}

    def __missing__(self, words: str) -> Style:
        style = Style(color=self._colors["text"], bgcolor=self._colors["background"])
        for word in words.split():
            if word.startswith("on-"):
                style += Style(bgcolor=self._colors[word[3:]])
            else:
                style += Style(color=self._colors[word]) if word in self._colors else Style.parse(word)
        self[words] = style
        return style

    def strip(self, row: Row) -> Strip:
        segments = (Segment(text, self[style] if isinstance(style, str) else self[""] + style) for text, style in row)
        return Strip(Segment.simplify(segments))


class AsciiFilter(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(to_ascii(text), style, control) for text, style, control in segments]
