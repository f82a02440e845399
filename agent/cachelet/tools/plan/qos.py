"""The QoS class that Kubernetes would give a pod."""

import re
from fractions import Fraction

from cachelet.policy.fields import Field

_QUANTITY = re.compile(
    r"\+?([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE]([+-]?[0-9]{1,2})|([KMGTPE]i|[numkMGTPE]))?"
)
_SUFFIXES = {
    **{letter: Fraction(1, 1000**power) for power, letter in enumerate("mun", 1)},
    **{letter: Fraction(1000**power) for power, letter in enumerate("kMGTPE", 1)},
    **{f"{letter}i": Fraction(1024**power) for power, letter in enumerate("KMGTPE", 1)},
}
_COUNTED = ("cpu", "memory")


def qos_of(spec: Field) -> str:
    containers = [*spec["containers"].items(), *spec["initContainers"].items()]
    pairs = _requests_and_limits(spec)  # resources of the whole pod decide, if it has any
    if not any(map(any, pairs)):
        pairs = [pair for container in containers for pair in _requests_and_limits(container)]
    if not any(map(any, pairs)):
        return "BestEffort"
    return "Guaranteed" if all(0 < request == limit for request, limit in pairs) else "Burstable"


def _requests_and_limits(owner: Field) -> list[tuple[Fraction, Fraction]]:
    """A request that is left out is the limit."""
    requests, limits = owner["resources"]["requests"], owner["resources"]["limits"]
    return [(_quantity(requests[name] or limits[name]), _quantity(limits[name])) for name in _COUNTED]


def _quantity(field: Field) -> Fraction:
    if not field:
        return Fraction(0)
    if not (match := _QUANTITY.fullmatch(field.text("a quantity"))):
        raise field.expected("a quantity, such as 500m or 2Gi")
    return Fraction(match[1]) * Fraction(10) ** int(match[2] or 0) * _SUFFIXES.get(match[3], 1)
