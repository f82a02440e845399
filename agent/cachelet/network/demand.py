"""Which limits a pod is to have. Pure."""

from dataclasses import dataclass, replace

from cachelet.errors import InputError
from cachelet.outcome import APPLIED, UNMANAGED, Note, Outcome, Reason, State
from cachelet.pod import Pod
from cachelet.policy import annotations, network
from cachelet.policy.classes import choose_class
from cachelet.policy.config import Config
from cachelet.policy.network import NO_LIMITS, Limits, format_rate

HOOK = "network"

_HELD = Note(Reason.HELD, "its network limits are kept as they were found, until its source reports it", State.APPLIED)


@dataclass(frozen=True, slots=True)
class Demand:
    """What a pod's annotations and the config say. A mistyped annotation counts as absent."""

    limits: Limits = NO_LIMITS
    ceiling: Limits = NO_LIMITS
    annotated: bool = False  # an annotation of its own decides
    notes: tuple[Note, ...] = ()
    mistyped: bool = False
    rejection: Note | None = None  # None for a mistyped class, which the resctrl hook reports


@dataclass(frozen=True, slots=True)
class Grant:
    limits: Limits
    outcome: Outcome
    applied: bool  # these are just the limits that it once validly asked for


NOTHING = Demand()
UNLIMITED = Grant(NO_LIMITS, UNMANAGED, applied=True)


def demand_of(pod: Pod, config: Config) -> Demand:
    rule, text = config.rule_for(pod.namespace), pod.annotations.get(network.ANNOTATION, "").strip()
    if HOOK in config.disabled_hooks or not (text or config.networks or rule.network):
        return NOTHING
    rejection = None
    if text:
        try:
            asked, notes = network.parse_annotation(text)
            return _capped(asked, network.ANNOTATION, Demand(ceiling=rule.network, annotated=True, notes=notes))
        except InputError as error:
            rejection = Note(Reason.INVALID_ANNOTATION, str(error), State.REJECTED)
    named = pod.annotations.get(annotations.CLASS, "").strip()
    name = choose_class(pod, config).name
    asked = config.networks.get(name, NO_LIMITS)
    demand = Demand(
        ceiling=rule.network,
        annotated=bool(text or (name == named and asked)),
        mistyped=bool(text or (named and name != named)),
        rejection=rejection,
    )
    return _capped(asked, f"classes.{name}.network", demand)


def _capped(asked: Limits, origin: str, demand: Demand) -> Demand:
    limits = asked.within(demand.ceiling)
    cuts = (
        f"{origin}: {direction} of {format_rate(rate)} is cut to the namespace's ceiling of {format_rate(granted)}"
        for (direction, rate), granted in zip(asked.by_direction().items(), limits.by_direction().values(), strict=True)
        if rate > granted
    )
    return replace(demand, limits=limits, notes=(*(Note(Reason.CEILING, cut) for cut in cuts), *demand.notes))


def found(limits: Limits) -> Grant:
    """What an earlier agent left on a pod's link."""
    return Grant(limits, APPLIED, applied=True)


def grant(demand: Demand, before: Grant | None) -> Grant:
    """`before` is the pod's last grant for annotations that were valid, if it ever had one."""
    if not demand.mistyped or before is None:
        notes = (*filter(None, [demand.rejection]), *demand.notes)
        outcome = (APPLIED if demand.limits else UNMANAGED).noting(notes)
        return Grant(demand.limits, outcome, applied=not notes)
    limits = before.limits.within(demand.ceiling)
    outcome = APPLIED if limits else UNMANAGED
    if demand.rejection:
        problem = f"{demand.rejection.message}; it {f'keeps {limits}' if limits else 'stays without network limits'}"
        outcome = outcome.noting([Note(Reason.EDIT_REJECTED, problem, State.REJECTED)])
    return Grant(limits, outcome, before.applied and limits == before.limits)


def hold(demand: Demand, before: Grant | None, provisional: bool, config_pending: bool) -> Grant:
    """For a pod that ran before we did, while its annotations or the config may be out of date.

    It keeps what it has, which may be nothing because of an edit. It gains only what is certain.
    """
    limits = before.limits if before else NO_LIMITS
    if not config_pending:
        limits = limits.within(demand.ceiling)
    if not provisional and demand.annotated and not demand.mistyped:
        limits = limits.filled_from(demand.limits)
    return Grant(limits, APPLIED.noting([_HELD]), bool(limits)) if limits or demand.limits else UNLIMITED
