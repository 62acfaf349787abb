import pytest
from hypothesis import given
from hypothesis import strategies as st

from meshpass._internal.durations import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("1h30m", 5400), ("1.5h", 5400), (".5s", 0.5), ("1m1ms", 60.001), ("5µs", 5e-6)],
)
def test_gos_spellings_are_read(text, seconds):
    assert parse_duration(text) == pytest.approx(seconds)


@pytest.mark.parametrize("text", ["", "10", "1d", "-1s", "1h 1m", "1,5s", "1s\n", "9" * 400 + "h"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="expected a duration"):
        parse_duration(text)


@given(st.integers(0, 9 * 10**9))
def test_a_formatted_duration_reads_back(seconds):
    assert parse_duration(format_duration(seconds)) == seconds
