"""Keeps pods off the nodes that carry a label, and explains it in its own words when that leaves none."""

from collections.abc import Mapping, Sequence

from cachelet.scheduler import Context, Cycle, Failure, FailureKind, Field, Refusal

IN_MAINTENANCE = Refusal("the node is in maintenance")


class Maintenance:
    def __init__(self, parameters: Field, context: Context) -> None:
        self._label = parameters.only("label")["label"].text("a label's name")
        self._events = context.events

    def filter(self, cycle: Cycle, nodes: Sequence[str]) -> Mapping[str, Refusal]:
        return {node: IN_MAINTENANCE for node in nodes if self._label in cycle.cluster.labels(node)}

    def handle_error(self, failure: Failure) -> bool:
        if failure.kind is not FailureKind.NO_NODE or IN_MAINTENANCE not in failure.refusals.values():
            return False
        self._events.emit(failure.cycle.subject, "WaitingForMaintenance", f"starts once a node loses {self._label}")
        return True
