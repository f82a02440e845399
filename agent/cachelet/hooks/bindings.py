"""Which throttles bind each pod.

A pod that a selector has matched stays bound for as long as both last, so relabelling it is no way out.
"""

from collections.abc import Mapping, Sequence, Set

from cachelet.pod import Pod
from cachelet.policy.throttle import Throttle, Throttles


class Bindings:
    """The caller holds a lock."""

    def __init__(self) -> None:
        self.by_pod: Throttles = {}  # It is replaced at each change, so that hooks can read it on their threads.
        self._throttles: Sequence[Throttle] = ()
        self._found: dict[str, Set[str]] = {}

    def restore(self, found: Mapping[str, Set[str]]) -> None:
        """Takes the uids of the throttles that bound each pod before the agent started."""
        self._found = dict(found)

    def set_throttles(self, throttles: Sequence[Throttle]) -> None:
        """Call `update` for every pod afterwards."""
        self._throttles = throttles

    def update(self, uid: str, reports: Sequence[Pod]) -> bool:
        """`reports` has the pod as each source knows it, best first, or nothing. Returns whether this is a change."""
        before = self.by_pod.get(uid, ())
        bound = self._select(reports, before, self._found.pop(uid, set())) if reports else ()
        if bound == before:
            return False
        others = {key: throttles for key, throttles in self.by_pod.items() if key != uid}
        self.by_pod = others | {uid: bound} if bound else others
        return True

    def _select(self, reports: Sequence[Pod], before: Sequence[Throttle], found: Set[str]) -> tuple[Throttle, ...]:
        best, had = reports[0], {throttle.uid: throttle.target for throttle in before}

        def binds(throttle: Throttle) -> bool:
            target = throttle.target
            if target.namespace != best.namespace:
                return False
            if target.selector is None:
                return target.selects(best.namespace, best.name, {}, best.created)
            if throttle.uid in found or had.get(throttle.uid) == target:
                return True
            # A runtime has the labels that the pod started with, and the API server those of now.
            return any(target.selects(pod.namespace, pod.name, pod.all_labels, pod.created) for pod in reports)

        return tuple(filter(binds, self._throttles))
