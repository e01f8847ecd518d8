"""The CSV of measured throughputs. It is the user's file: it is only ever added to, in the form that it has."""

import codecs
import csv
import fcntl
import io
import re
from pathlib import Path
from typing import NamedTuple

from svigil.backend.config.files import decode_text
from svigil.backend.errors import InputError
from svigil.backend.forecast.expectations import parse_rate

COLUMNS = ("commit_id", "settings", "hardware", "throughput")
MAX_BYTES = 16 << 20
HEADER_WITHIN = 20  # lines, for a title and notes above it
_FORMULA = ("=", "+", "-", "@")


class CsvRow(NamedTuple):
    commit: str
    settings: str
    hardware: str
    throughput: str
    line: int = 0


class _Layout(NamedTuple):
    delimiter: str = ","
    names: tuple[str, ...] = COLUMNS
    above: int = 0  # lines before the first row


def read_rows(path: Path) -> list[CsvRow]:
    """Oldest first. A file that does not exist yet has none."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}", "Check `cache` under [estimate].") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MB", "Check `cache` under [estimate].")
    lines = decode_text(data).split("\n")
    layout = _layout(path, lines)
    places = [layout.names.index(column) for column in COLUMNS]
    reader = csv.reader(
        (f"{line}\n" for line in lines[layout.above :]), delimiter=layout.delimiter, skipinitialspace=True
    )
    rows = []
    try:
        for cells in reader:
            values = [_cell(cells[place]) if place < len(cells) else "" for place in places]
            if any(map(str.strip, cells[len(layout.names) :])):  # a comma too many has shifted the cells
                values[3] = layout.delimiter.join(cells[places[3] :])
            if any(values[1:]):
                rows.append(CsvRow(values[0], values[1], values[2], values[3], layout.above + reader.line_num))
    except csv.Error as error:
        raise InputError(f"{path}, line {layout.above + reader.line_num}: {error}", "Close the quote above.") from None
    return rows


def append_row(path: Path, row: CsvRow) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)
            file.seek(0)
            file.write(_addition(path, file.read(MAX_BYTES), row))
    except OSError as error:
        raise InputError(f"Cannot add to {path}: {error.strerror}", "Check `cache` under [estimate].") from None


def rate_in(path: Path, row: CsvRow) -> tuple[float, str]:
    """Per second, and of what."""
    text = re.sub(r"\s+per\s+", "/", re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", "", " ".join(row.throughput.split())))
    place = f"{path}, line {row.line}"
    if re.match(r"[1-9]\d{0,2},\d{3}(?![\d,.])", text):
        raise InputError(f"{place}: {row.throughput!r} can be read in two ways", "Write it without the comma.")
    text = re.sub(r"^(0|\d+(?=,(?!\d{3}(?!\d)))),(?=\d)", r"\1.", text)
    if "/" not in text:
        raise InputError(f"{place}: the throughput {row.throughput!r} has no unit", "Write it like 1.4 steps/s.")
    try:
        rate = parse_rate(text)
    except InputError:
        hint = "Write it like 1.4 steps/s, and put quotes around a cell that holds a comma."
        raise InputError(f"{place}: {row.throughput!r} is not a throughput", hint) from None
    units = [word for word in re.findall(r"[a-z]{2,}", text.lower()) if not re.fullmatch(r"(sec|min|h(ou)?r)\w*", word)]
    return rate, units[0].removesuffix("s") if units else "step"


def _layout(path: Path, lines: list[str]) -> _Layout:
    for number, line in enumerate(lines[:HEADER_WITHIN], 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:4096]], delimiter=delimiter, skipinitialspace=True), [])
            names = tuple(re.sub(r"[\W_]+", "_", cell.lower()).strip("_") for cell in cells)
            names = tuple("commit_id" if name in ("commit", "commitid") else name for name in names)
            if set(names) >= set(COLUMNS):
                return _Layout(delimiter, names, number)
    if lines[0].startswith("PK\x03\x04"):
        raise InputError(f"{path} is a workbook", "Save it as CSV.")
    if any(map(str.strip, lines)):
        raise InputError(f"{path} has no header with the columns {','.join(COLUMNS)}", "Make that its first line.")
    return _Layout()


def _cell(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell[:1] == "'" and (cell[1:].startswith(_FORMULA) or cell[1:].isalnum()) else cell


def _addition(path: Path, data: bytes, row: CsvRow) -> bytes:
    text = decode_text(data)
    layout = _layout(path, text.split("\n"))
    encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(data[:2], "utf-8")
    if encoding == "utf-8" and "\ufffd" in data.decode("utf-8", "replace"):
        encoding = "cp1252"
    end = "\r\n" if "\r\n".encode(encoding) in data else "\n"
    cells = dict(zip(COLUMNS, (f"'{cell}" if cell.startswith(_FORMULA) else cell for cell in row[:4]), strict=True))
    added = io.StringIO()
    added.write(end if text and not text.endswith("\n") else "")
    writer = csv.writer(added, delimiter=layout.delimiter, lineterminator=end)
    writer.writerows([*([] if layout.above else [COLUMNS]), [cells.get(name, "") for name in layout.names]])
    return added.getvalue().encode(encoding, "replace")
