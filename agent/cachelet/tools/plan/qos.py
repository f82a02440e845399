"""The QoS class that Kubernetes would give a pod, and the CPUs that follow from it."""

import math
from functools import lru_cache
from typing import NamedTuple

from cachelet.policy.fields import Field
from cachelet.quantity import parse_quantity

_QOS_RESOURCES = ("cpu", "memory")


class _Amounts(NamedTuple):
    """Of one resource, in thousandths, to which the API server rounds up. None means that it is not given."""

    request: int | None
    limit: int | None


def qos_of(spec: Field) -> str:
    if _has_own_resources(spec):
        amounts = [_of_whole_pod(spec, name) for name in _QOS_RESOURCES]
    else:
        containers = (*spec["containers"].items(), *spec["initContainers"].items())
        amounts = [each for container in containers for each in _of_container(container).values()]
    if not any(map(any, amounts)):
        return "BestEffort"
    return "Guaranteed" if all(request and request == limit for request, limit in amounts) else "Burstable"


def dedicated_cpus(container: Field, qos: str) -> int:
    """How many CPUs kubelet's static policy gives a container to itself."""
    limit = _quantity(container["resources"]["limits"]["cpu"]) if qos == "Guaranteed" else None
    return limit // 1000 if limit and limit % 1000 == 0 else 0


def _has_own_resources(spec: Field) -> bool:
    resources = spec["resources"]
    return bool(resources) and any(resources[part][name] for part in ("requests", "limits") for name in _QOS_RESOURCES)


def _of_container(container: Field) -> dict[str, _Amounts]:
    """A request that is left out equals the limit."""
    resources = container["resources"]
    requests, limits = resources["requests"], resources["limits"]
    amounts = {}
    for name in _QOS_RESOURCES:
        request, limit = _quantity(requests[name]), _quantity(limits[name])
        amounts[name] = _Amounts(limit if request is None else request, limit)
    return amounts


def _of_whole_pod(spec: Field, name: str) -> _Amounts:
    """If the pod has any limit, a request that is left out is its containers' total, or else the limit."""
    limits = spec["resources"]["limits"]
    request, limit = _quantity(spec["resources"]["requests"][name]), _quantity(limits[name])
    if request is None and limits.names():
        request = _total_request(spec, name)
    return _Amounts(limit if request is None else request, limit)


def _total_request(spec: Field, name: str) -> int | None:
    """The most that is asked for at one time. An init container runs beside the sidecars that come before it."""
    apps = [_of_container(each)[name].request for each in spec["containers"].items()]
    sidecars = peak = 0
    is_given = any(request is not None for request in apps)
    for each in spec["initContainers"].items():
        if (request := _of_container(each)[name].request) is not None:
            is_given, peak = True, max(peak, sidecars + request)
            sidecars += request if each["restartPolicy"].value == "Always" else 0
    return max(peak, sidecars + sum(filter(None, apps))) if is_given else None


def _quantity(field: Field) -> int | None:
    if field.value is None:
        return None
    if (amount := _thousandths(field.text("a quantity"))) is None:
        raise field.expected("a quantity, such as 500m or 2Gi")
    return amount


@lru_cache(maxsize=1024)
def _thousandths(text: str) -> int | None:
    """Manifests repeat a few quantities many times, and exact arithmetic is slow."""
    quantity = parse_quantity(text)
    return math.ceil(quantity.value * 1000) if quantity else None
