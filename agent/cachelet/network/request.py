"""Which network limits a pod is to have. Nothing in here does I/O."""

from dataclasses import dataclass, replace

from cachelet.errors import InputError
from cachelet.outcome import APPLIED, UNMANAGED, Note, Outcome, Reason, State
from cachelet.pod import Pod
from cachelet.policy import network
from cachelet.policy.classes import choose_class
from cachelet.policy.config import Config
from cachelet.policy.network import NO_LIMITS, Limits, format_rate

HOOK = "network"

_HELD = Note(Reason.HELD, "its network limits are kept as they were found, until its source reports it", State.APPLIED)


@dataclass(frozen=True, slots=True)
class NetworkRequest:
    """What a pod's annotations and the config say. An invalid annotation counts as absent."""

    limits: Limits = NO_LIMITS
    ceiling: Limits = NO_LIMITS
    annotated: bool = False  # An annotation of the pod's own decides the limits.
    notes: tuple[Note, ...] = ()
    invalid: bool = False
    rejection: Note | None = None  # None if only the choice of class is invalid, which the resctrl hook reports


@dataclass(frozen=True, slots=True)
class Grant:
    limits: Limits
    outcome: Outcome
    applied: bool  # These are just the limits that the pod once validly asked for.


def request_of(pod: Pod, config: Config) -> NetworkRequest:
    rule, text = config.rule_for(pod.namespace), pod.annotations.get(network.ANNOTATION, "").strip()
    if HOOK in config.disabled_hooks or not (text or config.networks or rule.network):
        return NetworkRequest()
    rejection = None
    if text:
        try:
            asked, notes = network.parse_annotation(text)
            return _capped(asked, network.ANNOTATION, NetworkRequest(ceiling=rule.network, annotated=True, notes=notes))
        except InputError as error:
            rejection = Note(Reason.INVALID_ANNOTATION, str(error), State.REJECTED)
    choice = choose_class(pod, config)
    asked = config.networks.get(choice.name, NO_LIMITS)
    request = NetworkRequest(
        ceiling=rule.network,
        annotated=bool(text or (choice.named and asked)),
        invalid=bool(rejection or choice.rejection),
        rejection=rejection,
    )
    return _capped(asked, f"classes.{choice.name}.network", request)


def _capped(asked: Limits, origin: str, request: NetworkRequest) -> NetworkRequest:
    limits = asked.within(request.ceiling)
    cuts = (
        f"{origin}: {direction} of {format_rate(rate)} is cut to the namespace's ceiling of {format_rate(granted)}"
        for (direction, rate), granted in zip(asked.by_direction().items(), limits.by_direction().values(), strict=True)
        if rate > granted
    )
    return replace(request, limits=limits, notes=(*(Note(Reason.CEILING, cut) for cut in cuts), *request.notes))


def grant(request: NetworkRequest) -> Grant:
    """For a pod whose request is valid, or has been invalid from the start."""
    notes = (*filter(None, [request.rejection]), *request.notes)
    return Grant(request.limits, (APPLIED if request.limits else UNMANAGED).noting(notes), applied=not notes)


def grant_last_valid(request: NetworkRequest, last_valid: Grant) -> Grant:
    """For a pod whose edit is rejected."""
    limits = last_valid.limits.within(request.ceiling)
    outcome = APPLIED if limits else UNMANAGED
    if request.rejection:
        problem = f"{request.rejection.message}; it {f'keeps {limits}' if limits else 'stays without network limits'}"
        outcome = outcome.noting([Note(Reason.EDIT_REJECTED, problem, State.REJECTED)])
    return Grant(limits, outcome, last_valid.applied and limits == last_valid.limits)


def grant_as_found(request: NetworkRequest, found: Limits, provisional: bool, config_pending: bool) -> Grant:
    """For a pod that ran before the agent did, while its annotations or the config may be out of date.

    It keeps what it has, which may be nothing because of an edit. It gains only what is certain.
    """
    limits = found if config_pending else found.within(request.ceiling)
    if not provisional and request.annotated and not request.invalid:
        limits = limits.filled_from(request.limits)
    if not (limits or request.limits):
        return Grant(NO_LIMITS, UNMANAGED, applied=True)
    return Grant(limits, APPLIED.noting([_HELD]), bool(limits))
