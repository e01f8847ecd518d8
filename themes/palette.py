"""Theme files: the built-in ones in this folder, and the user's in `themes/` beside the config."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs
from textual.color import Color, ColorParseError
from textual.theme import BUILTIN_THEMES, Theme

from svigil.backend.config import config_dir
from svigil.backend.config.files import did_you_mean, read_toml
from svigil.backend.errors import InputError
from svigil.backend.local_store import local_state_dir, read_record, write_record

DEFAULT = "dark"
FOLDER = Path(__file__).parent


class Palette(Struct, frozen=True, forbid_unknown_fields=True):
    """A colour that a file leaves out comes from the built-in dark or light theme."""

    dark: bool = True
    background: str = ""
    surface: str = ""  # bars and dialogs
    cursor: str = ""  # behind the chosen row
    faint: str = ""  # rules and empty gauges
    muted: str = ""
    text: str = ""
    accent: str = ""  # focus, keys and running work
    good: str = ""
    warning: str = ""
    bad: str = ""

    @property
    def colors(self) -> dict[str, str]:
        return {role: color for role, color in structs.asdict(self).items() if role != "dark" and color}

    def as_theme(self, name: str) -> Theme:
        """For Textual's own widgets. Stylesheets also get `$muted`, `$faint` and `$cursor`."""
        ansi = self.background.startswith("ansi")
        variables = {
            "muted": self.muted,
            "faint": self.faint,
            "cursor": self.cursor,
            "text-muted": self.muted,
            "border": self.accent,
            "border-blurred": self.faint,
            "block-cursor-background": self.cursor,
            "block-cursor-foreground": self.text,
            **{f"scrollbar{part}": self.faint for part in ("", "-hover", "-active")},
            **{f"scrollbar-background{part}": self.surface for part in ("", "-hover", "-active")},
        }
        if ansi:  # there is no shade to mark the chosen row with
            chosen_rows = {f"block-cursor{state}-text-style": "bold underline" for state in ("", "-blurred")}
            variables = BUILTIN_THEMES["ansi-dark"].variables | variables | chosen_rows
        return Theme(
            name,
            primary=self.accent,
            secondary=self.muted,
            accent=self.accent,
            success=self.good,
            warning=self.warning,
            error=self.bad,
            foreground=self.text,
            background=self.background,
            surface=self.surface,
            panel=self.cursor,
            dark=self.dark,
            ansi=ansi,
            variables=variables,
        )


def load_palettes() -> dict[str, Palette]:
    palettes = {
        name: read_toml(FOLDER / f"{name}.toml", Palette) for name in (DEFAULT, "light", "colorblind", "terminal")
    }
    for path in sorted((config_dir() / "themes").glob("[!.]*.toml")):
        own = read_toml(path, Palette)
        for role, color in own.colors.items():
            try:
                Color.parse(color)
            except ColorParseError:
                raise InputError(f"{path}: {role} = {color!r} is not a colour", 'Write it like "#6cb6ff".') from None
        palettes[path.stem] = structs.replace(palettes[DEFAULT if own.dark else "light"], **own.colors)
    return palettes


def starting_theme(palettes: dict[str, Palette], configured: str | None) -> str:
    if configured and configured not in palettes:
        hint = did_you_mean(configured, palettes) or f"Choose one of {', '.join(palettes)}."
        raise InputError(f"There is no theme {configured!r}", hint)
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (chosen := read_record(_choice_file())["theme"]) in palettes:
            return configured or str(chosen)
    return configured or DEFAULT


def remember_theme(name: str) -> None:
    with suppress(OSError):
        write_record(_choice_file(), {"theme": name})


def _choice_file() -> Path:
    return local_state_dir() / "theme.json"
