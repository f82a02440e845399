"""Kubernetes quantities, such as 500m or 2Gi, and Go durations, such as 1h30m.

The parsers return None for text of another form, so that each caller can say what it expected.
"""

import re
from fractions import Fraction
from typing import NamedTuple

_MULTIPLIERS = {
    "": Fraction(1),
    **{letter: Fraction(1, 1000**power) for power, letter in enumerate("mun", 1)},
    **{letter: Fraction(1000**power) for power, letter in enumerate("kMGTPE", 1)},
    **{f"{letter}i": Fraction(1024**power) for power, letter in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(
    r"\+?([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE]([+-]?[0-9]{1,2})|([KMGTPE]i|[numkMGTPE]))?"
)

_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DURATION_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)(ms|[hms])")


class Quantity(NamedTuple):
    number: str  # the digits as they were typed
    suffix: str = ""
    exponent: int = 0

    @property
    def value(self) -> Fraction:
        return Fraction(self.number) * Fraction(10) ** self.exponent * _MULTIPLIERS[self.suffix]


def parse_quantity(text: str) -> Quantity | None:
    """Reads a quantity that is not negative."""
    match = _QUANTITY.fullmatch(text)
    return Quantity(match[1], match[3] or "", int(match[2] or 0)) if match else None


def format_binary(count: int) -> int | str:
    """Uses the largest of Gi, Mi and Ki that divides the count, as in 9984Ki. Any other count stays a number."""
    for suffix in ("Gi", "Mi", "Ki"):
        if count and count % _MULTIPLIERS[suffix] == 0:
            return f"{count // _MULTIPLIERS[suffix]}{suffix}"
    return count


def parse_duration(text: str) -> float | None:
    """Returns seconds. The units are h, m, s and ms, and only 0 needs none."""
    if text != "0" and not re.fullmatch(f"(?:{_DURATION_PART.pattern})+", text):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(text))
