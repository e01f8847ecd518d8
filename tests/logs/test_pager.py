import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from svigil.backend.logs.pager import Pager
from svigil.backend.logs.terminal import COLOR, drawn
from svigil.backend.probe.host import files
from svigil.backend.probe.logs import window


def lines_of(data):
    return drawn((n, n + 1, raw) for n, raw in enumerate(data.split(b"\n")))


@pytest.fixture
def log(tmp_path):
    return tmp_path / "job.out"


@pytest.fixture
def pager(link, log):
    return Pager(link, str(log), lambda line: "Error" in line)


async def texts(pager, anchor=None, before=10, after=0):
    return [line.text for line in (await pager.page(anchor, before, after)).lines]


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        (b"\r 1%\r 2%\r 3%\r", [" 3%"]),
        (b"windows\r", ["windows"]),
        (b"1/9 loss 5" + b"\b" * 10 + b"2/9 loss 4", ["2/9 loss 4"]),
        (b"spin |\b/\b-", ["spin -"]),
        (b"\x1b]0;title\x07\x1b[2J\x1b[?25la\x1b]52;c;eA==\x1b\\b\x00\x07", ["ab"]),
        ("é".encode()[:1] + b"[rank1]", ["\ufffd[rank1]"]),
        (b"a\tb", ["a       b"]),
        (b"\router 0\n\rinner 1\x1b[A\n\rinner 2\x1b[A\n\r   \x1b[A\router 1\n\rinner 0\x1b[A", ["outer 1", "inner 0"]),
    ],
)
def test_a_line_is_left_as_a_terminal_would_leave_it(raw, shown):
    assert [line.text for line in lines_of(raw)] == shown


def test_colours_are_kept():
    assert lines_of(b"\x1b[K\x1b[1;31mred\x1b[0m")[0].colored == "\x1b[1;31mred\x1b[0m"


@given(
    st.lists(
        st.binary(max_size=4)
        | st.sampled_from([b"\x1b", b"\x1b[", b"\x1b[A", b"\x1b]", b"31m", b"\r", b"\b", b"\n", b"\xc2\x9b"])
    )
)
def test_no_bytes_leave_anything_but_colour_for_the_terminal_to_act_on(pieces):
    for line in lines_of(b"".join(pieces)):
        assert COLOR.sub("", line.colored) == line.text
        assert not any(ord(c) < 32 or 127 <= ord(c) < 160 for c in line.text)


@given(st.lists(st.integers(0, 70_000).map(lambda n: n if n % 3 == 0 else n % 40), max_size=8), st.integers(0, 200_000))
def test_a_window_anywhere_holds_whole_adjacent_lines(tmp_path_factory, lengths, anchor):
    path = tmp_path_factory.mktemp("window") / "log"
    path.write_bytes(data := b"\n".join(b"x" * length for length in lengths))
    edges = sorted({0, len(data), *(n + 1 for n, byte in enumerate(data) if byte == 10)})
    here = max(n for n, edge in enumerate(edges) if edge <= anchor)
    wanted = edges[max(0, here - 2) : here + 3]

    assert window.read(str(path), anchor, 2, 2, None, [])["bounds"] == list(zip(wanted, wanted[1:], strict=False))  # noqa: RUF007


def test_a_match_is_found_across_the_edge_of_a_block(log):
    log.write_bytes(b"." * (files.BLOCK - 2) + b"NeEdle" + b"." * (files.BLOCK - 2))
    for start, backwards in ((0, False), (2 * files.BLOCK, True)):
        assert files.find(str(log), b"needle", start, backwards, True) == files.BLOCK - 2
        assert files.find(str(log), b"needle", start, backwards, False) is None


async def test_a_late_file_is_followed_through_growth_and_truncation(pager, log):
    assert (await pager.page(None, 10, 0)).problem == "not there"
    log.write_text("one\ntw")
    assert await texts(pager) == ["one", "tw"]
    with log.open("a") as file:
        file.write("o\nValueError\n")
    page = await pager.page(None, 10, 0)
    assert [(line.text, line.is_error) for line in page.lines] == [("one", False), ("two", False), ("ValueError", True)]
    assert await pager.page(None, 10, 0) is page
    log.write_text("again\n")
    assert await texts(pager) == ["again"]


async def test_a_bar_redrawn_for_20_mb_is_one_line_below_what_came_before(pager, log):
    log.write_bytes(b"start\n" + b"\r 50%|####      | still going" * 700_000)
    assert await texts(pager) == ["start", " 50%|####      | still going"]
    with log.open("a") as file:
        file.write("\r100%\ndone\n")
    assert await texts(pager) == ["start", "100%", "done"]


async def test_a_huge_line_is_cut(pager, log):
    log.write_bytes(b"x" * 20_000_000 + b"\nafter\n")
    assert await texts(pager) == ["x" * window.KEPT + " [...]", "after"]


async def test_a_pipe_is_never_opened(pager, log):
    os.mkfifo(log)
    assert (await pager.page(None, 10, 0)).problem == "Not a regular file"
