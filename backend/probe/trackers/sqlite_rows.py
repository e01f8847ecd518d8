"""The rows of an SQLite table, in the order in which they were added."""

import re
import struct
from functools import lru_cache
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

from svigil.backend.probe.trackers.sqlite_pages import MALFORMED, Pages, read_committed

AT_ONCE = 256  # pages. Fewer are less likely to change while they are read.
DEEPEST = 20
_INTERIOR = 5
_LEAF = 13
_WIDTHS = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)  # in bytes, by the kind of a value. Those of text are in its kind.
_CONSTRAINT = re.compile(r"(?i)\s*(?:CONSTRAINT|PRIMARY|FOREIGN|UNIQUE|CHECK)\b")


class Table(NamedTuple):
    path: str  # of the file
    root: int  # its first page
    columns: List[str]


def tables_of(path: str) -> Dict[str, Table]:
    schema = Table(path, 1, ["type", "name", "table", "root", "sql"])
    return {
        name: Table(path, root, _columns(sql))
        for kind, name, root, sql in rows(schema, "type", "name", "root", "sql")
        if kind == "table" and root
    }


def rows(table: Table, *columns: str) -> Iterator[List[Any]]:
    """Yield those columns of every row."""
    places = [table.columns.index(name) for name in columns]
    after: Optional[int] = 0
    while after is not None:
        records, more = records_after(table, after)
        yield from (values(record, places) for _, record in records)
        after = records[-1][0] if more else None


def records_after(
    table: Table, after: int, pages_at_once: int = AT_ONCE, may_matter: Callable[[bytes], bool] = bool
) -> Tuple[List[Tuple[int, bytes]], bool]:
    """Return the id and the record of some of the rows that follow an id, and whether there may be more.

    The rows of a page that fails `may_matter` are left out, except at the end.
    """

    def read(pages: Pages, attempt: int) -> Tuple[List[bytes], bool]:
        most = max(2, pages_at_once >> attempt)
        leaves = [leaf for _, leaf in zip(range(most), _leaves(pages, table.root, after, DEEPEST))]
        return leaves, len(leaves) == most

    # Taking the pages apart is slow, so it waits until they are known to be steady.
    leaves, more = read_committed(table.path, read)
    leaves[:-1] = filter(may_matter, leaves[:-1])
    try:
        cells = [cell for leaf in leaves for cell in _cells(leaf) if cell[0] > after]
    except MALFORMED as error:
        raise ValueError(table.path) from error
    records = [(row, record if length is None else _spilled(table, row)) for row, length, record in cells]
    return records, more and bool(records)


def values(record: bytes, places: List[int]) -> List[Any]:
    """Return the values in those places of a record. A row that is older than a column has None there."""
    layout = _layout(record[: _varint(record, 0)[0]])
    found: List[Any] = []
    for place in places:
        kind, start, end = layout[place] if place < len(layout) else (0, 0, 0)
        if kind >= 12:
            found.append(record[start:end].decode("utf-8", "replace"))
        elif kind == 7:
            found.append(struct.unpack_from(">d", record, start)[0])
        else:
            found.append(
                kind - 8 if kind > 7 else int.from_bytes(record[start:end], "big", signed=True) if kind else None
            )
    return found


@lru_cache(1024)
def _layout(header: bytes) -> List[Tuple[int, int, int]]:
    start, at = _varint(header, 0)
    layout = []
    while at < len(header):
        kind, at = _varint(header, at)
        end = start + (_WIDTHS[kind] if kind < 12 else (kind - 12) // 2)
        layout.append((kind, start, end))
        start = end
    return layout


def _leaves(pages: Pages, number: int, after: int, depth: int) -> Iterator[bytes]:
    page = pages(number)
    head = _head(page)
    if page[head] == _LEAF:
        yield page
        return
    if page[head] != _INTERIOR or not depth:
        raise ValueError(number)
    for at in _pointers(page, head + 12):
        if _varint(page, at + 4)[0] > after:  # the last id in that child
            yield from _leaves(pages, struct.unpack_from(">I", page, at)[0], after, depth - 1)
    yield from _leaves(pages, struct.unpack_from(">I", page, head + 8)[0], after, depth - 1)


def _cells(leaf: bytes) -> Iterator[Tuple[int, Optional[int], bytes]]:
    """Yield each row's id, the length of its record if the page cannot hold that, and what the page has of it.

    The start of a long record is followed by the number of the page on which it goes on.
    """
    size = len(leaf)
    for at in _pointers(leaf, _head(leaf) + 8):
        length, at = _varint(leaf, at)
        row, at = _varint(leaf, at)
        if length <= size - 35:
            yield row, None, leaf[at : at + length]
        else:
            least = (size - 12) * 32 // 255 - 23
            held = least + (length - least) % (size - 4)
            yield row, length, leaf[at : at + 4 + (held if held <= size - 35 else least)]


def _spilled(table: Table, row: int) -> bytes:
    """Return the whole of a record that goes on over other pages."""

    def read(pages: Pages, _: int) -> bytes:
        leaf = next(_leaves(pages, table.root, row - 1, DEEPEST))
        length, record = {own: (length, record) for own, length, record in _cells(leaf)}[row]
        if length is None:
            return record
        record, following = record[:-4], record[-4:]
        while len(record) < length:
            page = pages(struct.unpack(">I", following)[0])
            record, following = record + page[4:], page[:4]
        return record[:length]

    return read_committed(table.path, read)


def _head(page: bytes) -> int:
    """The first page begins with the header of the file."""
    return 100 if page.startswith(b"SQLite format 3\0") else 0


def _pointers(page: bytes, at: int) -> Tuple[int, ...]:
    count = struct.unpack_from(">H", page, _head(page) + 3)[0]
    return struct.unpack_from(">{}H".format(count), page, at)


def _varint(data: bytes, at: int) -> Tuple[int, int]:
    number = 0
    while data[at] > 127:
        number = number << 7 | data[at] & 127
        at += 1
    return number << 7 | data[at], at + 1


def _columns(sql: str) -> List[str]:
    inside = sql.partition("(")[2]
    while re.search(r"\([^()]*\)", inside):
        inside = re.sub(r"\([^()]*\)", "", inside)
    definitions = (each for each in inside.split(",") if each.strip() and not _CONSTRAINT.match(each))
    return [each.split()[0].strip('"`[]') for each in definitions]
