"""The way to a login host, and the probe that runs there."""

from svigil.backend.link.link import Host, Lane, Link, Output, side_by_side
from svigil.backend.link.transport import LocalTransport, Prompter

__all__ = ["Host", "Lane", "Link", "LocalTransport", "Output", "Prompter", "side_by_side"]
