"""What every table of the config file is made of. A key's `about` text becomes its line in the reference."""

from msgspec import Meta, Struct


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Duration(float):
    """Seconds, written in the file as `"90s"`, `"1h30m"` or `"12:00:00"`."""


def about(description: str, *, least: float | None = None) -> Meta:
    return Meta(description=description, ge=least)
