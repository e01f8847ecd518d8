from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from svigil.themes.glyphs import to_ascii
from svigil.tui.view.spans import DOT, bar, fit, width_of

texts = st.text("ab 日本é\x1b\n[]/━✓") | st.just(DOT)


@given(st.lists(texts), st.integers(0, 60))
def test_a_row_fits_its_width_exactly_and_is_plain(parts, width):
    row = fit([(part, "") for part in parts], width)
    assert width_of(row) == width and all(text.isprintable() for text, _ in row)


@given(st.lists(st.integers(0, 100_000), min_size=1, max_size=4).filter(any), st.integers(4, 30))
def test_a_tally_bar_shows_even_one_task_in_a_hundred_thousand(counts, width):
    cells = bar([(count / sum(counts), str(n)) for n, count in enumerate(counts)], width)
    assert len(cells) == width and {style for _, style in cells} == {str(n) for n, count in enumerate(counts) if count}


@given(texts.filter(str.isprintable))
def test_ascii_takes_the_same_room(text):
    assert to_ascii(text).isascii() and len(to_ascii(text)) == cell_len(text)
