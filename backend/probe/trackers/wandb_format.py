"""wandb's `.wandb` file: protobuf records in a LevelDB log. The format is internal, and all that we know of it is here.

wandb ships no reader, and the login host may have neither it nor protobuf, so the few fields needed are read by number.
"""

import json
import struct
import zlib
from typing import Any, Dict, Iterator, List, Optional, Tuple

from svigil.backend.probe.trackers import protobuf

MAGIC = b":W&B\xe1\xbe\x00"
BLOCK = 32768
CHUNK = struct.Struct("<IHB")  # checksum, length, part
WHOLE = 1
FIRST = 2
LAST = 4  # 3 is a part in the middle

RECORD = {"history": 2, "config": 5, "run": 17, "exit": 18, "environment": 26}
RUN = {"run_id": 1, "entity": 2, "project": 3, "config": 4, "display_name": 8, "start_time": 17}
ITEM = {"key": 1, "nested_key": 2, "value_json": 16}
ENVIRONMENT = {"executable": 14, "slurm": 27}
EXIT = {"exit_code": 1}
_KINDS = {number: name for name, number in RECORD.items()}
MALFORMED = protobuf.MALFORMED


def records(data: bytes, start: int) -> Iterator[Tuple[Optional[bytes], int]]:
    """Each whole record in `data`, which begins at offset `start`, with the offset at which to resume.

    None stands for damage. Reading goes on at the next block, if there is one yet.
    """
    at = 0
    resume = start
    parts: List[bytes] = []
    while True:
        room = BLOCK - (start + at) % BLOCK
        if room < CHUNK.size:
            at = at + room
            room = BLOCK
        if at + CHUNK.size > len(data):
            return
        checksum, length, part = CHUNK.unpack_from(data, at)
        end = at + CHUNK.size + length
        if len(data) < end <= at + room:
            return
        if end > at + room or zlib.crc32(data[at + CHUNK.size - 1 : end]) != checksum:
            at = at + room
            parts = []
            resume = start + at if at < len(data) else resume
            yield None, resume
            continue
        if part in (WHOLE, FIRST):
            parts = []
        if part in (WHOLE, FIRST) or parts:
            parts.append(data[at + CHUNK.size : end])
        at = end
        if part in (WHOLE, LAST) and parts:
            resume = start + at
            yield b"".join(parts), resume
            parts = []


def content(record: bytes) -> Tuple[str, bytes]:
    """A record's kind and body. The kind is empty for those that are of no interest."""
    for number, value in protobuf.fields(record):
        if number in _KINDS:
            return _KINDS[number], value
        if 1 < number < 16:
            break
    return "", b""


def items(body: bytes) -> Dict[str, Any]:
    """The values of a history or config record, by dotted name."""
    values = {}
    for item in protobuf.every(body, 1):
        names = []
        text = None
        for number, value in protobuf.fields(item):
            if number in (ITEM["key"], ITEM["nested_key"]):
                names.append(protobuf.text(value))
            elif number == ITEM["value_json"]:
                text = value
        if text:
            values[".".join(filter(None, names))] = json.loads(protobuf.text(text))
    return values


def run(body: bytes) -> Dict[str, Any]:
    fields = dict(protobuf.fields(body))
    return {
        "name": protobuf.text(fields.get(RUN["display_name"]) or fields.get(RUN["run_id"], b"")),
        "started": dict(protobuf.fields(fields.get(RUN["start_time"], b""))).get(1),
        "config": items(fields.get(RUN["config"], b"")),
    }


def slurm(body: bytes) -> Dict[str, str]:
    """An environment record's SLURM_* variables, in lower case and without the prefix."""
    entries = (dict(protobuf.fields(entry)) for entry in protobuf.every(body, ENVIRONMENT["slurm"]))
    return {protobuf.text(entry.get(1, b"")): protobuf.text(entry.get(2, b"")) for entry in entries}


def executable(body: bytes) -> str:
    """The Python that an environment record names."""
    return protobuf.text(dict(protobuf.fields(body)).get(ENVIRONMENT["executable"], b""))


def exit_code(body: bytes) -> int:
    return int(dict(protobuf.fields(body)).get(EXIT["exit_code"], 0)) & 0xFF
