"""Walks a protobuf message without its schema."""

from typing import Any, Iterator, Tuple

MALFORMED = (IndexError, ValueError, TypeError, AttributeError, RecursionError)


def text(data: bytes) -> str:
    return data.decode("utf-8", "replace")


def every(message: bytes, wanted: int) -> Iterator[bytes]:
    return (value for number, value in fields(message) if number == wanted)


def fields(message: bytes) -> Iterator[Tuple[int, Any]]:
    at = 0
    while at < len(message):
        tag, at = varint(message, at)
        if tag & 7 == 0:
            number, at = varint(message, at)
            yield tag >> 3, number
        else:
            length, at = varint(message, at) if tag & 7 == 2 else (8 if tag & 7 == 1 else 4, at)
            yield tag >> 3, message[at : at + length]
            at += length


def varint(data: bytes, at: int) -> Tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        value = value | (byte & 0x7F) << shift
        at = at + 1
        if byte < 0x80:
            return value, at
    raise ValueError("a number without an end")
