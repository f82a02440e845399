"""What a pod asked for beside what it has, as the documents of `api/` describe it."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from msgspec.structs import replace

from cachelet.api.pod import AskedSetting, GrantedValue, PlannedPod, PodNetwork, PodNote, PodThrottle
from cachelet.outcome import Outcome, State
from cachelet.planner.layout import Domains, Placement, includes
from cachelet.policy.network import Limits
from cachelet.policy.node import ResolvedRequest
from cachelet.policy.request import Request, Setting, setting_for
from cachelet.policy.rounding import Machine
from cachelet.resctrl import names, schemata
from cachelet.resctrl.schemata import BANDWIDTH, Schemata
from cachelet.resctrl.tree import label
from cachelet.status.grant import describe_grant
from cachelet.status.rounding import describe_rounding

P = TypeVar("P", bound=PlannedPod)

_Deciders = Mapping[str, Mapping[int, Setting | None]]
"""The setting that decides each value, by schemata line and domain."""


def describe_placement(
    placement: Placement, group: str, lines: Schemata, machine: Machine, uncapped: Schemata | None = None
) -> PlannedPod:
    """The pod in `group`, whose schemata are `lines`, or `uncapped` without the guard's cap. It has no outcome yet."""
    if (request := placement.request) is None:
        return PlannedPod(group=label(group), values=tuple(_values(lines, {}, machine)))
    # The values of another tool's group do not follow from the pod's settings, so none of those is applied.
    deciders = {} if names.is_foreign(group) else _deciders(request, placement.assumed_domains, machine)
    asked = tuple(_asked(setting, deciders) for setting in request.settings)
    unusable = (
        GrantedValue(each.key, () if each.domain is None else (each.domain,), each.value, each.origin)
        for each in asked
        if not each.decides
    )
    words = describe_grant(uncapped or lines, machine.hardware, _exclusive_domains(placement, group, machine))
    return PlannedPod(
        granted_in_words="" if placement.outcome.state is State.UNMANAGED else words,
        group=label(group),
        class_name=request.class_name,
        ceiling=tuple(f"{setting.key}: {setting.amount}" for setting in request.rule.ceiling),
        throttles=tuple(
            PodThrottle(each.name, each.amounts, each.spec.expires, each.spec.set_by)
            for each in (placement.workload.throttles if placement.workload else ())
        ),
        exclusive_ways=request.exclusive_ways,
        asked=asked,
        values=(*_values(lines, deciders, machine), *unusable),
    )


def with_outcome(pod: P, outcome: Outcome, granted: str) -> P:
    notes = tuple(PodNote(note.reason.value, note.message, note.state.value) for note in outcome.notes)
    return replace(
        pod, state=outcome.state.value, reason=outcome.reason, message=outcome.message, notes=notes, granted=granted
    )


def describe_network(limits: Limits, links: tuple[str, ...] = (), ifb: str = "") -> PodNetwork:
    return PodNetwork(limits.ingress * 8, limits.egress * 8, links, ifb)


def _own_domains(request: ResolvedRequest, assumed: Domains) -> Domains:
    return assumed if request.exclusive_domains == frozenset() else request.exclusive_domains


def _exclusive_domains(placement: Placement, group: str, machine: Machine) -> frozenset[int]:
    if not placement.request or names.kind_of(group) is not names.Kind.EXCLUSIVE:
        return frozenset()
    own = _own_domains(placement.request, placement.assumed_domains)
    return frozenset(each for cache in machine.hardware.level("L3") for each in cache.domains if includes(own, each))


def _deciders(request: ResolvedRequest, assumed: Domains, machine: Machine) -> _Deciders:
    own = _own_domains(request, assumed)
    usable: Request = tuple(setting for setting in request.settings if setting in request.resolution.effective)
    return {
        name: {domain: None if _has_pool(own, name, domain) else setting_for(usable, name, domain) for domain in line}
        for name, line in (machine.hardware.unrestricted().items() if usable else ())
    }


def _has_pool(own: Domains, line: str, domain: int) -> bool:
    """A pinned pod's size is for its own domains only."""
    return line.startswith("L3") and not includes(own, domain)


def _asked(setting: Setting, deciders: _Deciders) -> AskedSetting:
    decides = {
        name: domains
        for name, line in deciders.items()
        if (domains := tuple(domain for domain, decider in line.items() if decider is setting))
    }
    return AskedSetting(setting.key.value, setting.domain, str(setting.amount), setting.origin, decides)


def _values(lines: Schemata, deciders: _Deciders, machine: Machine) -> Iterator[GrantedValue]:
    """Domains that are alike share an entry. A value that nothing asked for is left out if it is no limit."""
    unrestricted = machine.hardware.unrestricted()
    for name in sorted(lines, key=lambda name: (name == BANDWIDTH, name.startswith("L2"), name)):
        alike: dict[tuple[Setting | None, int], list[int]] = {}
        for domain, value in lines[name].items():
            setting = deciders.get(name, {}).get(domain)
            if setting or value != unrestricted.get(name, {}).get(domain):
                alike.setdefault((setting, value), []).append(domain)
        for (setting, value), domains in alike.items():
            granted = GrantedValue(name, tuple(domains), granted=schemata.spell_value(name, value))
            if setting:
                rounding = describe_rounding(setting.amount, name, domains[0], machine)
                granted = replace(granted, asked=str(setting.amount), origin=setting.origin, rounding=rounding)
            yield granted
