"""The QoS class that Kubernetes would give a pod, and the CPUs that follow from it."""

from fractions import Fraction

from cachelet.policy.fields import Field
from cachelet.quantity import parse_quantity

_QOS_RESOURCES = ("cpu", "memory")


def qos_of(spec: Field) -> str:
    containers = [*spec["containers"].items(), *spec["initContainers"].items()]
    pairs = _requests_and_limits(spec)  # If the pod as a whole has resources, they decide.
    if not any(map(any, pairs)):
        pairs = [pair for container in containers for pair in _requests_and_limits(container)]
    if not any(map(any, pairs)):
        return "BestEffort"
    return "Guaranteed" if all(0 < request == limit for request, limit in pairs) else "Burstable"


def dedicated_cpus(container: Field, qos: str) -> int:
    """How many CPUs kubelet's static policy gives a container to itself."""
    limit = _quantity(container["resources"]["limits"]["cpu"]) if qos == "Guaranteed" else Fraction(0)
    return int(limit) if limit.denominator == 1 else 0


def _requests_and_limits(owner: Field) -> list[tuple[Fraction, Fraction]]:
    """A request that is left out equals the limit."""
    requests, limits = owner["resources"]["requests"], owner["resources"]["limits"]
    return [(_quantity(requests[name] or limits[name]), _quantity(limits[name])) for name in _QOS_RESOURCES]


def _quantity(field: Field) -> Fraction:
    if not field:
        return Fraction(0)
    if not (quantity := parse_quantity(field.text("a quantity"))):
        raise field.expected("a quantity, such as 500m or 2Gi")
    return quantity.value
