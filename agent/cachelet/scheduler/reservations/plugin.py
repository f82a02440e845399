"""The plugin: keeps owners to their reservations' nodes, and handles the failures of reservations that fit nowhere."""

import time
from collections.abc import Mapping, Sequence

from cachelet.kube.reservations import by_age
from cachelet.policy import annotations, container_keys
from cachelet.policy.fields import Field
from cachelet.scheduler.context import Context
from cachelet.scheduler.parameters import TakesNoParameters
from cachelet.scheduler.plugin import Cycle, Failure, FailureKind
from cachelet.scheduler.refusal import Refusal
from cachelet.scheduler.reservations import owners
from cachelet.scheduler.reservations.controller import Controller
from cachelet.scheduler.reservations.replicas import ReplicaController

_ELSEWHERE = Refusal("the pod's reservation is on another node")
_LOST = Refusal("the pod's reservation was taken or has ended")
_FITS, _BEST_FIT = "reservations/fits", "reservations/best-fit"


class Reservations(TakesNoParameters):
    def __init__(self, parameters: Field, context: Context) -> None:
        super().__init__(parameters)
        self._events = context.events
        self._controller = context.shared_service(Controller, lambda: Controller(context))
        context.shared_service(ReplicaController, lambda: ReplicaController(context))

    def pre_schedule(self, cycle: Cycle) -> None:
        fits: dict[str, owners.Fit] = {}
        cycle.state[_FITS] = fits
        if cycle.reservation or not cycle.cluster.has_request(cycle.pod):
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
        candidates = {node: fits[node] for node in nodes if node in fits} if fits else {}
        best, at_filter = max(candidates.values(), default=None), cycle.state.get(_BEST_FIT)
        if at_filter and (best is None or best < at_filter):
            # Another pod took the reservation between filter and bind. An equal one may be free on another node.
            return dict.fromkeys(nodes, _LOST)
        if best is None:
            return {}
        cycle.state[_BEST_FIT] = best
        return {node: _ELSEWHERE for node in nodes if candidates.get(node) != best}

    def pre_bind(self, cycle: Cycle, node: str) -> None:
        if claim := cycle.claims.get(node):
            self._controller.name_owner(claim.uid, cycle.subject)

    def post_bind(self, cycle: Cycle, node: str) -> None:
        if claim := cycle.claims.get(node):
            self._controller.mark_used(claim.uid)
        if cycle.reservation:  # An agent reports a pod's mistakes, but no agent reads a template.
            for note in annotations.parse(container_keys.split(cycle.pod.annotations).of_pod).notes:
                self._events.emit(cycle.subject, note.reason.value, note.message, warning=True)

    def handle_error(self, failure: Failure) -> bool:
        if failure.kind is not FailureKind.RESERVATION:
            return False
        self._events.emit(failure.cycle.subject, "FailedScheduling", failure.message, warning=True)
        self._controller.set_failure_message(failure.cycle.subject.uid, failure.message)
        return True
