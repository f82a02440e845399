"""Amounts of cache and bandwidth, as people type them."""

import re
from dataclasses import dataclass
from fractions import Fraction

from cachelet.errors import InputError
from cachelet.policy.document import quote
from cachelet.quantity import Quantity


@dataclass(frozen=True)
class Percent:
    value: Fraction

    def __str__(self) -> str:
        return f"{float(self.value):g}%"


@dataclass(frozen=True)
class Bytes:
    count: int

    def __str__(self) -> str:
        return format_bytes(self.count)


@dataclass(frozen=True)
class Ways:
    count: int

    def __str__(self) -> str:
        return f"{self.count}way{'s' * (self.count != 1)}"


@dataclass(frozen=True)
class Range:
    low: Fraction
    high: Fraction

    def __post_init__(self) -> None:
        if not 0 <= self.low < self.high <= 100:
            raise InputError(f"the range {self} must have 0 <= start < end <= 100")

    def __str__(self) -> str:
        return f"{float(self.low):g}-{float(self.high):g}%"


@dataclass(frozen=True)
class Mask:
    bits: int

    def __str__(self) -> str:
        return hex(self.bits)


@dataclass(frozen=True)
class Rate:
    bytes_per_second: int

    def __str__(self) -> str:
        return format_rate(self.bytes_per_second)


Size = Percent | Bytes | Ways
Position = Range | Mask
CacheAmount = Size | Position
BandwidthAmount = Percent | Rate

CACHE_FORMS = "a size (25%, 8Mi, 3ways) or a position (20-80%, 0x3c)"
BANDWIDTH_FORMS = "a percentage (30%) or a rate (4GB/s, 500MiB/s)"

_MAX_LENGTH = 200
# Unicode's NFKC is not used, because it would also turn a footnote's superscript into a digit.
_PASTED = {0x200B: None, 0xFEFF: None, **{wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}}

_NUMBER = r"([0-9]{1,15}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})"
_PERCENT = re.compile(rf"{_NUMBER} ?%")
_RANGE = re.compile(rf"{_NUMBER} ?%? ?[-\u2010-\u2015\u2212] ?{_NUMBER} ?%")
_WAYS = re.compile(r"([0-9]{1,6}) ?ways?", re.IGNORECASE)
_MASK = re.compile(r"0x([0-9a-f]{1,32})", re.IGNORECASE)
_BYTES = re.compile(rf"{_NUMBER} ?([kmgt]i?b?|b)", re.IGNORECASE)
_RATE = re.compile(rf"{_NUMBER} ?((?:[kmgt]i?)?b) ?(/ ?s|/ ?sec|ps)", re.IGNORECASE)


def parse_cache(typed: str) -> CacheAmount:
    text = _tidy(typed)
    if match := _RANGE.fullmatch(text):
        return Range(Fraction(match[1]), Fraction(match[2]))
    if match := _PERCENT.fullmatch(text):
        return percent(Fraction(match[1]))
    if match := _MASK.fullmatch(text):
        return Mask(_positive(int(match[1], 16), typed))
    if match := _WAYS.fullmatch(text):
        return Ways(_positive(int(match[1]), typed))
    if (match := _BYTES.fullmatch(text)) and match[2] != "m":  # To Kubernetes, m is a thousandth.
        return Bytes(_positive(_scaled(match[1], match[2]), typed))
    if re.fullmatch(_NUMBER, text):
        # Tools that rewrite YAML turn an unquoted mask into a decimal number.
        mask = f', or the mask "{int(text):#x}" in quotes' if text.isdigit() and int(text) > 100 else ""
        raise InputError(f"{quote(typed)} is ambiguous without a unit; write {text}%, {text}Mi or {text}ways{mask}")
    raise InputError(f"expected {CACHE_FORMS}, found {quote(typed)}")


def parse_size(typed: str) -> Size:
    amount = parse_cache(typed)
    if not isinstance(amount, Size):
        raise InputError(f"expected a size (25%, 8Mi, 3ways), found the position {quote(typed)}")
    return amount


def parse_bandwidth(typed: str) -> BandwidthAmount:
    text = _tidy(typed)
    if match := _PERCENT.fullmatch(text):
        return percent(Fraction(match[1]))
    if match := _RATE.fullmatch(text):
        if match[2].endswith("b") and (match[3] == "ps" or not match[2].islower()):
            raise InputError(f"{quote(typed)} reads as bits; memory bandwidth is in bytes, such as 4GB/s")
        return Rate(_positive(_scaled(match[1], match[2]), typed))
    if re.fullmatch(_NUMBER, text):
        raise InputError(f"{quote(typed)} is ambiguous without a unit; write {text}%, {text}GB/s or {text}MB/s")
    raise InputError(f"expected {BANDWIDTH_FORMS}, found {quote(typed)}")


def parse_rate(typed: str) -> Rate:
    amount = parse_bandwidth(typed)
    if not isinstance(amount, Rate):
        raise InputError(f"expected a rate (20GB/s), found {quote(typed)}")
    return amount


def percent(value: Fraction) -> Percent:
    if not 0 < value <= 100:
        raise InputError(f"{Percent(value)} must be above 0 and at most 100")
    return Percent(value)


def _tidy(text: str) -> str:
    """Text pasted from a page or a chat has no-break and zero-width spaces, and full-width signs."""
    if len(text) > _MAX_LENGTH:
        return ""  # This matches no form.
    return " ".join(text.translate(_PASTED).split())


def _scaled(number: str, unit: str) -> int:
    """Unlike Kubernetes, this takes a unit in any letter case, and with or without a B at its end."""
    prefix = unit.lower().removesuffix("b").capitalize()
    return int(Quantity(number, "k" if prefix == "K" else prefix).value)


def _positive(value: int, typed: str) -> int:
    if value <= 0:
        raise InputError(f"{quote(typed)} is nothing at all; leave the value out to set no limit")
    return value


def format_bytes(count: float) -> str:
    return _format(count, 1024, ("B", "Ki", "Mi", "Gi", "Ti"))


def format_rate(bytes_per_second: float) -> str:
    return _format(bytes_per_second, 1000, ("B/s", "kB/s", "MB/s", "GB/s", "TB/s"))


def _format(value: float, base: int, units: tuple[str, ...]) -> str:
    power = next((power for power in range(len(units)) if round(value / base**power, 2) < base), len(units) - 1)
    return f"{value / base**power:.2f}".rstrip("0").rstrip(".") + units[power]
