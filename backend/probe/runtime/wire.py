"""The frames that cross the link: a header, then compressed JSON in which bytes are allowed."""

import binascii
import json
import struct
import zlib
from typing import Any, Dict

GREETING = b"\n\x02svigil probe ready\x03\n"  # whatever comes before it is a banner
HEADER = struct.Struct("!IBI")  # request number, kind, length of the body

# To the probe. The first four carry a request, and say how it is to be run.
SETUP = 0  # in the probe's main process, so that workers inherit what it changes
FILES = 1  # at low priority
COMMAND = 2
COMMIT = 3  # to its end, even if the link closes
CANCEL = 4
PING = 5
FEED = 9  # a value for a request that is under way, which reads it from its standard input and yields TAKEN
# From the probe.
ITEM = 6
RESULT = 7
ERROR = 8
TAKEN = {"taken": True}

SILENCE_LIMIT = 120  # seconds without a frame after which the probe takes its client for dead


def pack(number: int, kind: int, value: Any = None) -> bytes:
    body = zlib.compress(json.dumps(value, default=_tag_bytes).encode(), 1)
    return HEADER.pack(number, kind, len(body)) + body


def unpack(body: bytes) -> Any:
    return json.loads(zlib.decompress(body), object_hook=_untag_bytes)


def raw(text: str) -> bytes:
    """A path or argument as bytes, whatever the host's locale."""
    return text.encode("utf-8", "surrogateescape")


def unraw(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def _tag_bytes(data: bytes) -> Dict[str, str]:
    return {"\0": binascii.b2a_base64(data).decode()}


def _untag_bytes(value: Dict[str, Any]) -> Any:
    return binascii.a2b_base64(value["\0"]) if "\0" in value else value
