"""Kubernetes quantities and Go durations."""

from fractions import Fraction

import pytest

from cachelet.quantity import format_binary, parse_duration, parse_quantity


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0", 0),
        ("+5.", 5),
        ("500m", Fraction(1, 2)),
        ("250000u", Fraction(1, 4)),
        ("1n", Fraction(1, 1_000_000_000)),
        (".5k", 500),
        ("1.5Gi", 1_610_612_736),
        ("12e3", 12_000),
        ("1E-2", Fraction(1, 100)),
        ("1E", 1_000_000_000_000_000_000),
    ],
)
def test_a_quantity_has_its_exact_value(text, value):
    assert parse_quantity(text).value == value


@pytest.mark.parametrize("text", ["", "Mi", "1K", "1ki", "1 Mi", "1MiB", "-1", "1e3k", "1e999", "9" * 31, "\u0663"])
def test_other_text_is_no_quantity(text):
    assert parse_quantity(text) is None


@pytest.mark.parametrize(
    ("count", "spelled"), [(0, 0), (1000, 1000), (10_223_616, "9984Ki"), (3_145_728, "3Mi"), (2**40, "1024Gi")]
)
def test_a_count_gets_the_largest_suffix_that_divides_it(count, spelled):
    assert format_binary(count) == spelled


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("0s", 0), ("1h30m", 5400), ("1.5s", 1.5), ("1m500ms", 60.5)]
    + [(text, None) for text in ("", "90", "1d", "1h 30m", "-1h", "1h30")],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds
