"""How the figures of usage are spelled."""

from collections.abc import Callable

from svigil.backend.model.units import HOUR, format_size
from svigil.tui.view.spans import Row, Span

UNKNOWN: Span = ("unknown", "muted")


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def amount(hours: float) -> str:
    return "<0.01" if 0 < hours < 0.005 else f"{hours:,.{0 if hours >= 100 or not hours else 1 if hours >= 1 else 2}f}"


def known(value: float | None, spell: Callable[[float], str]) -> Row:
    return [UNKNOWN if value is None else (spell(value), "")]


def watts(power: float) -> str:
    return f"{power:.0f}W"


def energy_words(joules: float) -> str:
    hours = joules / HOUR
    return f"{amount(hours)}Wh" if hours < 1000 else f"{amount(hours / 1000)}kWh"


def flops_words(rate: float) -> str:
    """`850M`, `12.4G`."""
    for suffix in ("", "k", "M", "G", "T", "P"):
        if rate < 999.5 or suffix == "P":
            break
        rate /= 1000
    return f"{rate:.3g}{suffix}"


def traffic_words(rate: float) -> str:
    return f"≈{format_size(rate)}/s"
