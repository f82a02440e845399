"""The filter and the scorer."""

from collections.abc import Mapping, Sequence

from cachelet.policy.fields import Field
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.context import Context
from cachelet.scheduler.plugin import Cycle
from cachelet.scheduler.records import STORAGE_UNSCHEDULABLE
from cachelet.scheduler.refusal import Refusal, Unschedulable
from cachelet.scheduler.storage import filtering
from cachelet.scheduler.storage.catalog import Catalog, ClaimLookup
from cachelet.scheduler.storage.claims import claims_of
from cachelet.scheduler.storage.scoring import Scoring, Topology
from cachelet.scheduler.storage.settings import read_settings
from cachelet.scheduler.storage.volume import Keys, is_set

_MARKED = Refusal(f"the node is annotated {STORAGE_UNSCHEDULABLE}")


class Storage:
    def __init__(self, parameters: Field, context: Context) -> None:
        settings = read_settings(parameters)
        self._catalog = context.shared_service(Catalog, lambda: Catalog(context))
        if not self._catalog.configure(settings):
            raise parameters.error("all `storage` plugins share their sources; give parameters to only one")
        self._topologies = _Topologies(context.cluster)
        self._marked = _MarkedNodes(context.cluster)

    def filter(self, cycle: Cycle, nodes: Sequence[str]) -> Mapping[str, Refusal]:
        if (lookup := self._look_up(cycle)) is None:
            return {}
        for failure in lookup.failures:
            self._catalog.failed_lookups.labels(failure.source).inc()
        try:
            if lookup.unschedulable:
                raise Unschedulable(lookup.unschedulable[0])
            for failure in lookup.failures:
                filtering.check_failure(_keys(cycle), failure)
            dropped = filtering.refusals(_keys(cycle), lookup.volumes, nodes)
        except Unschedulable:
            self._catalog.await_change(lookup)
            raise
        for source, statuses in lookup.unbound.items():
            dropped |= filtering.unusable(source, statuses, nodes)
        if self._marked and (lookup.volumes or lookup.unbound or lookup.failures):
            dropped |= dict.fromkeys(self._marked.intersection(nodes), _MARKED)
        if dropped:  # Some nodes may be left, but a later filter may drop those.
            self._catalog.await_change(lookup)
        return dropped

    def score(self, cycle: Cycle, nodes: Sequence[str]) -> Mapping[str, float]:
        if (lookup := self._look_up(cycle)) is None:
            return {}
        return Scoring(_keys(cycle), lookup.volumes, self._topologies.__getitem__).shares(nodes)

    def _look_up(self, cycle: Cycle) -> ClaimLookup | None:
        claims = None if cycle.reservation else claims_of(cycle.manifest)
        return self._catalog.look_up(cycle.pod.namespace, claims) if claims else None


def _keys(cycle: Cycle) -> Keys:
    """Not `cycle.pod`'s annotations, which are only those that the agent reads."""
    return cycle.manifest["metadata"].get("annotations") or {}


class _MarkedNodes(set[str]):
    """The nodes that Portworx's operator keeps pods with volumes off, as it does before it upgrades one."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        cluster.subscribe(on_node=self._node_changed)
        for node in cluster.nodes:
            self._node_changed(node)

    def _node_changed(self, node: str) -> None:
        record = self._cluster.nodes.get(node)
        (self.add if record and is_set(record.annotations, STORAGE_UNSCHEDULABLE) else self.discard)(node)


class _Topologies(dict[str, Topology]):
    """Each node's topology, read from its labels when it is first needed."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        cluster.subscribe(on_node=lambda node: self.pop(node, None))

    def __missing__(self, node: str) -> Topology:
        topology = Topology.of(self._cluster.labels(node))
        if node in self._cluster.nodes:  # A request can name any number of nodes that do not exist.
            self[node] = topology
        return topology
