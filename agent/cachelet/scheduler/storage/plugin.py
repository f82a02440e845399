"""The filter and the scorer."""

from collections.abc import Callable, Mapping, Sequence

from cachelet.policy.fields import Field
from cachelet.scheduler import Context, Cycle, Refusal, Unschedulable
from cachelet.scheduler.storage import filtering
from cachelet.scheduler.storage.catalog import Catalog, Findings
from cachelet.scheduler.storage.claims import claims_of
from cachelet.scheduler.storage.scoring import Place, Scoring
from cachelet.scheduler.storage.settings import Settings, read_settings
from cachelet.scheduler.storage.volume import Keys


class Storage:
    def __init__(self, parameters: Field, context: Context) -> None:
        settings = read_settings(parameters)
        self._catalog = Catalog.of(context)
        if settings != Settings():
            if self._catalog.settings not in (Settings(), settings):
                raise parameters.error("all `storage` plugins share their sources; give parameters to only one")
            self._catalog.settings = settings
        self._places = _Places(context.cluster.nodes.__contains__, context.cluster.labels)
        context.cluster.node_listeners.append(lambda node: self._places.pop(node, None))

    def filter(self, cycle: Cycle, nodes: Sequence[str]) -> Mapping[str, Refusal]:
        if (findings := self._look_up(cycle)) is None:
            return {}
        for failure in findings.failures:
            self._catalog.failed_lookups.labels(failure.source).inc()
        try:
            if findings.obstacles:
                raise Unschedulable(findings.obstacles[0])
            for failure in findings.failures:
                filtering.check_failure(_keys(cycle), failure)
            dropped = filtering.refusals(_keys(cycle), findings.volumes, nodes)
        except Unschedulable:
            self._catalog.await_change(findings)
            raise
        if dropped:  # even if some are left, as a later filter may drop those
            self._catalog.await_change(findings)
        return dropped

    def score(self, cycle: Cycle, nodes: Sequence[str]) -> Mapping[str, float]:
        if (findings := self._look_up(cycle)) is None:
            return {}
        return Scoring(_keys(cycle), findings.volumes, self._places.__getitem__).shares(nodes)

    def _look_up(self, cycle: Cycle) -> Findings | None:
        claims = None if cycle.reservation else claims_of(cycle.manifest)
        return self._catalog.look_up(cycle.pod.namespace, claims) if claims else None


def _keys(cycle: Cycle) -> Keys:
    """Not `cycle.pod`'s annotations, which are only those that the agent reads."""
    return cycle.manifest["metadata"].get("annotations") or {}


class _Places(dict[str, Place]):
    def __init__(self, exists: Callable[[str], bool], labels: Callable[[str], Mapping[str, str]]) -> None:
        self._exists, self._labels = exists, labels

    def __missing__(self, node: str) -> Place:
        place = Place.of(self._labels(node))
        if self._exists(node):  # a request can name any number of nodes that do not
            self[node] = place
        return place
