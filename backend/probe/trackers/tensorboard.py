"""TensorBoard's event files: scalars as PyTorch, tensorboardX and Keras write them, and hparams.

A record is its length, a checksum of that, an Event message, and a checksum of that.
"""

import struct
from functools import lru_cache
from typing import Any, Callable, Dict, List, Optional

from svigil.backend.probe.trackers import protobuf
from svigil.backend.probe.trackers.points import Block, Point

HEADER = 12
CHECK_ALL_UP_TO = 64 << 10  # bytes. Beyond, only the points that are kept are checked: Python has no quick CRC-32C.
_NO_METRIC = "hp_metric"  # Lightning's placeholder
_LENGTH = struct.Struct("<Q")
_DOUBLE = struct.Struct("<d")
_FLOAT = struct.Struct("<f")
_HPARAM_KINDS: Dict[int, Callable[[Any], Any]] = {2: lambda data: _DOUBLE.unpack(data)[0], 3: protobuf.text, 4: bool}


def parse(block: Block) -> None:
    data = block.data
    lengths: Dict[bytes, int] = {}  # by header
    plain: Dict[bytes, List[Point]] = {}  # by what precedes the value, in a record that is one simple value
    checks_all = len(data) <= CHECK_ALL_UP_TO
    written = len(data.rstrip(b"\0"))  # zeros at the end may yet become records, so they are left for later
    at = 0
    while at + HEADER <= len(data):
        header = data[at : at + HEADER]
        length = lengths.get(header)
        if length is None:
            if _checksum(header[:8]) != header[8:]:
                if at + HEADER > written:
                    break
                block.damaged = True
                at = min(_next_header(data, at), written)
                continue
            length = lengths[header] = _LENGTH.unpack_from(header)[0]
        start = at + HEADER
        end = start + length
        if end + 4 > len(data):
            if not at and block.offset + end + 4 <= block.size:  # larger than a block, like a video
                at = end + 4
            break
        if end + 4 > written and not _is_whole(data, start, end):
            break
        at = end + 4
        if checks_all and length < 4096 and not _is_whole(data, start, end):
            block.damaged = True
            continue
        try:
            step, place = (0, start + 9) if data[start + 9] != 0x10 else protobuf.varint(data, start + 10)
            points = plain.get(data[place : end - 4])
            if points is not None:
                points.append(
                    (step, _DOUBLE.unpack_from(data, start + 1)[0], _FLOAT.unpack_from(data, end - 4)[0], start, end)
                )
                continue
            name = _event(block, start, end)
            if name and data[start] == 0x09 and data[place] == 0x2A and data[end - 5] == 0x15:
                plain[data[place : end - 4]] = block.points[name]
        except (struct.error, *protobuf.MALFORMED):
            block.damaged = True
    block.used = at
    if not checks_all:
        block.is_whole = lambda point: _is_whole(data, int(point[3]), int(point[4]))


def _event(block: Block, start: int, end: int) -> Optional[str]:
    """Gives the name of its value, if it has just one, and a simple one."""
    event = dict(protobuf.fields(block.data[start:end]))
    values = [dict(protobuf.fields(value)) for value in protobuf.every(event.get(5, b""), 1)]
    step = event.get(2, 0)
    name = None
    for value in values:
        tag = protobuf.text(value.get(1, b""))
        plugin = dict(protobuf.fields(dict(protobuf.fields(value.get(9, b""))).get(1, b"")))
        number = _FLOAT.unpack(value[2])[0] if 2 in value else _scalar(value.get(8, b""))
        if plugin.get(1) == b"hparams":
            block.parameters.update(_hparams(plugin.get(2, b"")))
        elif number is not None and tag != _NO_METRIC and plugin.get(1, b"scalars") == b"scalars":
            time = _DOUBLE.unpack(event[1])[0] if 1 in event else 0
            block.points.setdefault(tag, []).append((step, time, number, start, end))
            name = tag if 2 in value and len(values) == 1 else None
    return name


def _scalar(tensor: bytes) -> Optional[float]:
    fields = dict(protobuf.fields(tensor))
    layout, listed_in = {1: (_FLOAT, 5), 2: (_DOUBLE, 6)}.get(fields.get(1, 0), (_FLOAT, 0))
    content = fields.get(4) or fields.get(listed_in, b"")
    return float(layout.unpack(content)[0]) if listed_in and len(content) == layout.size else None


def _hparams(content: bytes) -> Dict[str, Any]:
    found: Dict[str, Any] = {}
    for session in protobuf.every(content, 3):
        for entry in (dict(protobuf.fields(each)) for each in protobuf.every(session, 1)):
            for kind, value in protobuf.fields(entry.get(2, b"")):
                if kind in _HPARAM_KINDS:
                    found[protobuf.text(entry[1])] = _HPARAM_KINDS[kind](value)
    return found


def _next_header(data: bytes, at: int) -> int:
    """Few records reach 64 KB, so a length has six zeros."""
    at = data.find(bytes(6), at + 3)
    while 0 <= at <= len(data) - 10:
        if _checksum(data[at - 2 : at + 6]) == data[at + 6 : at + 10]:
            return at - 2
        at = data.find(bytes(6), at + 1)
    return len(data)


def _is_whole(data: bytes, start: int, end: int) -> bool:
    return _checksum(data[start:end]) == data[end : end + 4]


def _checksum(data: bytes) -> bytes:
    """CRC-32C, masked as TensorFlow does."""
    table = _table()
    crc = 0xFFFFFFFF
    for byte in data:
        crc = table[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


@lru_cache(1)
def _table() -> List[int]:
    table = []
    for crc in range(256):
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
        table.append(crc)
    return table
