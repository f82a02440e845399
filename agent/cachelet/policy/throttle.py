"""A CacheThrottle as a value, and which pods it selects."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from cachelet.api.document import to_json
from cachelet.api.throttle import KIND, PodSelector, ThrottleCeiling, ThrottleSpec
from cachelet.errors import InputError
from cachelet.outcome import Note, Reason, State
from cachelet.policy import document
from cachelet.policy.config import parse_allocation
from cachelet.policy.fields import Field
from cachelet.policy.network import Limits, parse_limits
from cachelet.policy.request import Request
from cachelet.policy.selector import Requirement, Selector

# The API server ends a generated name with five of these characters.
_GENERATED = re.compile(r"(.+)[bcdfghjklmnpqrstvwxz2456789]{5}")


@dataclass(frozen=True)
class Target:
    namespace: str
    selector: Selector | None = None
    pod_name: str = ""
    since: float = 0.0  # when the throttle was made, in seconds since the epoch

    def selects(self, namespace: str, name: str, labels: Mapping[str, str] | None, created: float) -> bool:
        """`labels` is None for a pod with too many to keep. It matches, or adding labels would be a way out."""
        if namespace != self.namespace:
            return False
        if self.selector is not None:
            return labels is None or self.selector.matches(labels)
        return name == self.pod_name or (created >= self.since and _have_one_prefix(name, self.pod_name))


def _have_one_prefix(name: str, other: str) -> bool:
    """A runtime does not tell a pod's owner, but the pods of one controller differ only in their generated ending."""
    first, second = _GENERATED.fullmatch(name), _GENERATED.fullmatch(other)
    return bool(first and second and first[1] == second[1])


@dataclass(frozen=True)
class Throttle:
    name: str
    uid: str
    target: Target
    ceiling: Request
    network: Limits
    expires: float  # seconds since the epoch; infinite for never
    spec: ThrottleSpec = field(hash=False)

    @property
    def label(self) -> str:
        """How a pod's condition names it. Every edit of the ceiling or the end changes this."""
        until = f" until {self.spec.expires}" if self.spec.expires else ""
        return f"{KIND} {self.name} ({', '.join(self.amounts)}{until})"

    @property
    def amounts(self) -> tuple[str, ...]:
        """Such as `bandwidth: 20%`."""
        resctrl = (f"{s.key}{'' if s.domain is None else f'.{s.domain}'}: {s.amount}" for s in self.ceiling)
        return (*resctrl, *([f"network: {self.network}"] if self.network else []))

    def in_force(self, detail: str = "") -> Note:
        """A throttle's notes have the lowest state, so they leave the pod's as it is."""
        return Note(Reason.THROTTLED, f"{self.label} is in force{'; ' * bool(detail)}{detail}", State.UNMANAGED)

    def not_in_force(self, cause: str) -> Note:
        return Note(Reason.NOT_THROTTLED, f"{self.label} is not in force: {cause}", State.UNMANAGED)


Throttles = Mapping[str, tuple[Throttle, ...]]
"""The throttles that bind each pod, newest first, by the pod's uid. A pod that has none is absent."""


def parse_throttle(name: str, uid: str, created: float, spec: ThrottleSpec) -> Throttle:
    """Raises InputError for what the CRD's schema cannot rule out, such as a range that ends before it starts."""
    if (spec.selector is None) == (not spec.pod_name):
        raise InputError("spec: give either selector or podName")
    ceiling, network = _parse_ceiling(spec.ceiling)
    try:
        expires = datetime.fromisoformat(spec.expires).timestamp() if spec.expires else math.inf
    except (ValueError, OverflowError):
        raise InputError(f"spec.expires: {document.quote(spec.expires)} is not a time") from None
    selector = None if spec.selector is None else _selector(spec.selector)
    return Throttle(
        name, uid, Target(spec.namespace, selector, spec.pod_name, created), ceiling, network, expires, spec
    )


def _parse_ceiling(ceiling: ThrottleCeiling) -> tuple[Request, Limits]:
    entry = Field(document.load_one(json.dumps(to_json(ceiling))), "spec.ceiling")
    request, network = parse_allocation(entry), parse_limits(entry["network"])
    if not request and not network:
        raise entry.error("limits nothing")
    return request, network


def _selector(selector: PodSelector) -> Selector:
    equal = (Requirement(key, "In", frozenset([value])) for key, value in sorted(selector.match_labels.items()))
    others = (Requirement(each.key, each.operator, frozenset(each.values)) for each in selector.match_expressions)
    return Selector((*equal, *others))
