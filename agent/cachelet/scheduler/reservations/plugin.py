"""The plugin: steers owners to their reservations, and takes the failures of those that fit nowhere."""

import time
from collections.abc import Mapping, Sequence

from cachelet.kube.reservations import by_age
from cachelet.policy import annotations
from cachelet.policy.fields import Field
from cachelet.scheduler import Context, Cycle, Failure, FailureKind, Refusal
from cachelet.scheduler.fit import asks
from cachelet.scheduler.plugins.parameters import TakesNoParameters
from cachelet.scheduler.reservations import owners
from cachelet.scheduler.reservations.controller import Controller

_ELSEWHERE = Refusal("the pod's reservation is on another node")
_LOST = Refusal("the pod's reservation was taken or has ended")
_FITS, _STEERED = "reservations/fits", "reservations/steered"


class Reservations(TakesNoParameters):
    def __init__(self, parameters: Field, context: Context) -> None:
        super().__init__(parameters)
        self._events = context.events
        running = [service for service in context.services if isinstance(service, Controller)]
        self._controller = running[0] if running else Controller(context)
        context.services += [] if running else [self._controller]

    def pre_schedule(self, cycle: Cycle) -> None:
        fits: dict[str, owners.Fit] = {}
        cycle.state[_FITS] = fits
        if cycle.reservation or not asks(cycle.pod):
            return
        known, now = cycle.cluster.reservations.values(), time.time()
        # One that names the pod from an earlier attempt is its only choice, so that it is never charged twice.
        named = [found for found in known if cycle.subject.uid in found.owners]
        matching = (found for found in known if not found.ended and owners.is_for(found, cycle.manifest["metadata"]))
        for found in sorted(named or matching, key=by_age):
            if (fit := owners.fit(cycle, found, now)) and (found.node not in fits or fit > fits[found.node]):
                fits[found.node], cycle.claims[found.node] = fit, found

    def filter(self, cycle: Cycle, nodes: Sequence[str]) -> Mapping[str, Refusal]:
        """A filter and not a score, which kube-scheduler's own could outweigh."""
        fits = cycle.state.get(_FITS)
        within_reach = {node: fits[node] for node in nodes if node in fits} if fits else {}
        best, promised = max(within_reach.values(), default=None), cycle.state.get(_STEERED)
        if promised and (best is None or best < promised):
            # At bind, having lost a race. One that fits as well may be free on another node, so it starts over.
            return dict.fromkeys(nodes, _LOST)
        if best is None:
            return {}
        cycle.state[_STEERED] = best
        return {node: _ELSEWHERE for node in nodes if within_reach.get(node) != best}

    def pre_bind(self, cycle: Cycle, node: str) -> None:
        if claim := cycle.claims.get(node):
            self._controller.name_owner(claim.uid, cycle.subject)

    def post_bind(self, cycle: Cycle, node: str) -> None:
        if claim := cycle.claims.get(node):
            self._controller.note_use(claim.uid)
        if cycle.reservation:  # a pod's agent would tell it, but no agent reads a template
            for note in annotations.parse(cycle.pod.annotations).notes:
                self._events.emit(cycle.subject, note.reason.value, note.message, warning=True)

    def handle_error(self, failure: Failure) -> bool:
        if failure.kind is not FailureKind.RESERVATION:
            return False
        self._events.emit(failure.cycle.subject, "FailedScheduling", failure.message, warning=True)
        self._controller.note_failure(failure.cycle.subject.uid, failure.message)
        return True
