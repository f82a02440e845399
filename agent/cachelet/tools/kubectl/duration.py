"""Durations as kubectl's flags take them, and as its tables show them."""

import re

from cachelet.errors import InputError
from cachelet.policy.document import quote

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"([0-9]{1,5}(?:\.[0-9]{1,3})?)([dhms])"


def parse_duration(flag: str, typed: str) -> float:
    if typed != "0" and not re.fullmatch(f"(?:{_PART}){{1,4}}", typed):
        raise InputError(f"{flag}: expected a duration such as 90s, 30m or 1h30m, found {quote(typed)}")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, typed))


def format_age(seconds: float) -> str:
    unit = next((unit for unit, length in _SECONDS.items() if seconds >= 2 * length), "s")
    return f"{max(0, int(seconds // _SECONDS[unit]))}{unit}"
