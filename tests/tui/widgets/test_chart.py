import math

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from svigil.backend.model.units import format_size
from svigil.tui.widgets.chart import Bars, Histogram, Lines, Series, as_text, draw, number_words, time_words


def line(*values, name="a"):
    return Series(name, list(enumerate(values)))


def test_a_line_runs_from_corner_to_corner():
    assert as_text(Lines([line(0, 4)], "rise"), 21, 7, ascii_only=True).split("\n") == [
        " rise  ** a",
        " 4+               **",
        "  |           ****",
        " 2+      *****",
        "  |  ****",
        " 0+**",
        "   0               1",
    ]


def test_a_nan_is_marked_and_breaks_the_line():
    heading, top, *rest = as_text(Lines([line(1, 1, math.nan, math.inf, 1, 1)], bottom=0, top=2), 40, 7).split("\n")
    assert "× NaN or inf" in heading and top.count("×") == 2
    assert rest[1][top.index("×") : top.rindex("×")].strip() == ""
    assert rest[1][5 : top.index("×")].strip() and rest[1][top.rindex("×") :].strip()


def test_among_several_lines_a_nan_has_the_colour_of_its_own():
    rows = draw(Lines([line(1, 2, 3), line(1, 2, math.nan, name="b")._replace(style="good")]), 40, 8)
    assert [style for row in rows[1:] for text, style in row if text == "×"] == ["good"]


def test_a_log_scale_has_decades_and_says_what_it_cannot_show():
    text = as_text(Lines([line(1000, 10, 0.1, 0, -1)], log=True), 60, 12)
    assert "2 at or below 0 not shown" in text
    assert [row.partition("┤")[0].strip() for row in text.split("\n") if "┤" in row] == [
        "1000",
        "100",
        "10",
        "1",
        "0.1",
    ]


def test_the_reference_line_is_in_sight_even_far_from_the_data():
    heading, top, *_ = as_text(Lines([line(1, 1)], reference=(10, "estimate"), bottom=0), 40, 8).split("\n")
    assert "┄┄ estimate" in heading and top.startswith(" 10┤┄┄┄")


def test_one_spike_among_thousands_of_points_is_not_thinned_away():
    top = as_text(Lines([line(*[1] * 5000, 9, *[1] * 5000)], legend=False), 40, 8, ascii_only=True).split("\n")[0]
    assert "*" in top


def test_times_and_sizes_get_round_ticks():
    text = as_text(Lines([Series("", [(0, 0), (7300, 9e9)])], x_words=time_words, y_words=format_size), 60, 12)
    assert text.split("\n")[-1].split() == ["0s", "1h", "2h"] and "8G┤" in text


def test_a_band_lies_between_its_edges():
    rows = as_text(Lines([], band=[(0, 1, 2), (9, 1, 2)], bottom=0, top=4, x_words=None), 30, 5).split("\n")
    assert ["░" in row for row in rows] == [False, False, True, True, False]


def test_a_histogram_counts_each_value_once():
    rows = as_text(Histogram([0, 0, 0, 0, 10, 10, math.nan], "use"), 30, 6).split("\n")
    assert "1 NaN or inf" in rows[0] and [row.count("█") for row in rows[1:5]] == [1, 1, 2, 2]


def test_bars_are_in_proportion_and_their_names_stay_text():
    rows = as_text(Bars([("[/b]\x1b", 4), ("b", 2), ("c", 1), ("d", 1)]), 34, 3).split("\n")
    assert rows == [" [/b]\\x1b  4 " + "━" * 20, " b         2 " + "━" * 10, " and 2 more"]


numbers = st.floats() | st.sampled_from([0, 1, 1e-320, 1e299, -1e299])
words = st.sampled_from([number_words, format_size])
points = st.lists(st.tuples(numbers, numbers), max_size=8)
figures = (
    st.builds(
        Lines,
        st.lists(st.builds(Series, st.text(max_size=30), points), max_size=10),
        reference=st.none() | st.tuples(numbers, st.just("estimate")),
        band=st.lists(st.tuples(numbers, numbers, numbers), max_size=4),
        log=st.booleans(),
        x_words=st.sampled_from([None, number_words, time_words]),
        y_words=words,
        margin=st.integers(0, 99),
    )
    | st.builds(Histogram, st.lists(numbers, max_size=9), words=words)
    | st.builds(Bars, st.lists(st.tuples(st.text(max_size=9), numbers), max_size=9), words=words)
)


@given(figures, st.integers(1, 90), st.integers(1, 20), st.booleans())
def test_any_figure_fits_any_size(figure, width, height, ascii_only):
    text = as_text(figure, width, height, ascii_only)
    rows = text.split("\n")
    assert len(rows) <= height and max(map(cell_len, rows)) <= width
    assert "\x1b" not in text and (text.isascii() or not ascii_only)
