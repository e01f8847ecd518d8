"""Text files as people's editors save them."""

import codecs
import difflib
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from svigil.backend.config.table import Duration
from svigil.backend.errors import InputError
from svigil.backend.model.units import parse_duration

T = TypeVar("T")
MAX_BYTES = 1 << 20


def decode_text(data: bytes) -> str:
    """UTF-8 with or without a BOM, UTF-16 with one, or else Windows-1252; every kind of line end becomes `\\n`."""
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    return re.sub(r"\r+\n?", "\n", text)


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}", "Check the path and its permissions.") from None
    if len(data) > limit:
        raise InputError(f"{path} is larger than {limit >> 20} MB", "Check that it is the right file.")
    return decode_text(data)


def read_toml(path: Path, shape: type[T]) -> T:
    """The file as a `shape`, or an error that names the key or the line at fault."""
    text = read_text(path)
    try:
        return msgspec.convert(tomllib.loads(text), shape, dec_hook=_duration, strict=False)
    except tomllib.TOMLDecodeError as error:
        found = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1] if found else text.rstrip().rpartition("\n")[2]
        raise InputError(f"{path} is not valid TOML: {error}", _toml_hint(line)) from None
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        place = place.rstrip("`").replace("[...]", ".NAME")
        if unknown := re.search(r"unknown field `(.*)`", problem):
            key = f"{place}.{unknown[1]}".lstrip(".")
            raise InputError(f"{path}: unknown key {key}", _key_hint(key, shape)) from None
        raise InputError(f"{path}: {place or 'a value'} is wrong: {problem}") from None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f"Did you mean {close[0]}?" if close else ""


def _duration(_: type, value: Any) -> Duration:
    try:
        return Duration(parse_duration(str(value)))
    except InputError as error:
        raise ValueError(str(error)) from None


def _toml_hint(line: str) -> str:
    if re.search("[“”‘’\u00a0]", line):
        return f"Retype the curly quotes or no-break spaces in: {line.strip()}"
    return f"""Text needs quotes, and 'single quotes' if it has a backslash. The line is: {line.strip()}"""


def _key_hint(key: str, shape: type) -> str:
    known = list(_keys(msgspec.inspect.type_info(shape), ""))
    elsewhere = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
    if elsewhere:
        table = elsewhere[0].rpartition(".")[0]
        return f"It belongs under [{table}]." if table else "It belongs at the top, above every [table]."
    return did_you_mean(key, known) or "Remove it; docs/reference/config.md lists the keys."


def _keys(info: msgspec.inspect.Type, prefix: str) -> Iterable[str]:
    if isinstance(info, msgspec.inspect.DictType):
        yield from _keys(info.value_type, f"{prefix}NAME.")
    elif isinstance(info, msgspec.inspect.StructType):
        for field in info.fields:
            yield prefix + field.encode_name
            yield from _keys(field.type, f"{prefix}{field.encode_name}.")
