"""Network limits, as Koordinator's annotation and the config give them."""

from dataclasses import dataclass

from cachelet.errors import InputError
from cachelet.outcome import Note, Reason
from cachelet.policy import document, limits
from cachelet.policy.fields import Field
from cachelet.quantity import Quantity, parse_quantity

ANNOTATION = "koordinator.sh/networkQOS"
RATE_FORMS = "bits a second as a Kubernetes quantity, such as 500k, 100M or 1G"

_KEYS = ("ingressLimit", "egressLimit")
_MAX_NOTES = 3
_LOWEST, _HIGHEST = 10_000, 10**15  # Below the lowest, one full packet takes longer than TCP waits for it.
_MAX_DIGITS, _MAX_DECIMALS = 20, 9


@dataclass(frozen=True, slots=True)
class Limits:
    """The rates are in bytes a second, as the kernel counts them. 0 is no limit."""

    ingress: int = 0  # This is what the pod receives.
    egress: int = 0

    def __bool__(self) -> bool:
        return bool(self.ingress or self.egress)

    def __str__(self) -> str:
        return " ".join(f"{direction}={format_rate(rate)}" for direction, rate in self.by_direction().items() if rate)

    def by_direction(self) -> dict[str, int]:
        return {"ingress": self.ingress, "egress": self.egress}

    def within(self, ceiling: "Limits") -> "Limits":
        return Limits(_lower(self.ingress, ceiling.ingress), _lower(self.egress, ceiling.egress))

    def filled_from(self, other: "Limits") -> "Limits":
        return Limits(self.ingress or other.ingress, self.egress or other.egress)


NO_LIMITS = Limits()


def _lower(one: int, other: int) -> int:
    return min(one, other) or one or other


def parse_rate(typed: str) -> int:
    """Reads bits a second, and returns bytes a second."""
    quantity = parse_quantity(typed)
    if not quantity or not _could_be_a_rate(quantity):
        raise InputError(f"expected {RATE_FORMS}, found {document.quote(typed)}")
    bits = quantity.value
    if bits and not _LOWEST <= bits <= _HIGHEST:
        hint = f"; m is a thousandth, so write {quantity.number}M" if quantity.suffix == "m" else ""
        raise InputError(f"{document.quote(typed)} must be from 10k to 1P bits a second, or 0 for no limit{hint}")
    return bits // 8


def _could_be_a_rate(quantity: Quantity) -> bool:
    digits, _, decimals = quantity.number.partition(".")
    return len(digits) <= _MAX_DIGITS and len(decimals) <= _MAX_DECIMALS and quantity.suffix not in ("n", "u")


def format_rate(bytes_per_second: int) -> str:
    bits = bytes_per_second * 8
    power = min((len(str(bits)) - 1) // 3, 5)
    return f"{bits / 1000**power:.4g}{('', *'kMGTP')[power]}bit/s"


def parse_limits(entry: Field) -> Limits:
    """Reads the `network` of a class or a ceiling, whose keys have been checked."""
    return Limits(_rate(entry["ingress"]), _rate(entry["egress"]))


def parse_annotation(text: str) -> tuple[Limits, tuple[Note, ...]]:
    """Returns the limits, and a note for each key that was ignored."""
    try:
        root = Field(limits.load_annotation(text), ANNOTATION)
    except InputError as error:
        raise InputError(f"{ANNOTATION}: {error}") from None
    if not isinstance(root.value, dict):
        raise root.expected('a JSON object such as {"ingressLimit": "100M", "egressLimit": "50M"}')
    given, others = root.any_case(*_KEYS)
    notes = []
    for key, entry in list(others.items())[:_MAX_NOTES]:
        if not any(given.values()):  # If it were ignored, a mistyped key would lift the limits.
            raise entry.error(f"unknown key; {document.nearest(key, _KEYS)}")
        notes.append(Note(Reason.UNKNOWN_FIELD, f"{entry.path}: unknown key, ignored; {document.nearest(key, _KEYS)}"))
    return Limits(*(_rate(given[key]) for key in _KEYS)), tuple(notes)


def _rate(entry: Field) -> int:
    return entry.parsed(parse_rate, RATE_FORMS) if entry and entry.text(RATE_FORMS) else 0
