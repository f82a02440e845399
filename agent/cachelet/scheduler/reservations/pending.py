"""Decides which Pending reservations are worth trying on every node again, by filtering only the nodes that changed."""

from collections.abc import Mapping, Set

from cachelet.errors import InputError
from cachelet.kube.reservations import CacheReservation, by_age
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.engine import Engine, PluginError
from cachelet.scheduler.refusal import Refusal
from cachelet.scheduler.reservations.placement import filter_nodes, new_cycle


class PendingReservations:
    """Every use needs the cluster's lock."""

    def __init__(self, engine: Engine, cluster: Cluster) -> None:
        self._engine, self._cluster = engine, cluster
        self._reasons: dict[str, frozenset[Refusal]] = {}  # by uid: why its last attempt failed
        self._changed_nodes: set[str] = set()

    def failed(self, uid: str, refusals: Mapping[str, Refusal]) -> None:
        self._reasons[uid] = frozenset(refusals.values())

    def discard(self, uid: str) -> None:
        self._reasons.pop(uid, None)

    def node_changed(self, node: str) -> bool:
        """Returns True if this begins a batch, which the caller must end with `take_retries`."""
        if not self._reasons:
            return False
        first = not self._changed_nodes
        self._changed_nodes.add(node)
        return first

    def take_retries(self) -> list[str]:
        """The uids, oldest first, of those that a changed node now admits, or refuses for a new reason."""
        nodes, self._changed_nodes = {node for node in self._changed_nodes if node in self._cluster.nodes}, set()
        pending = (self._cluster.reservations[uid] for uid in self._reasons)
        return [found.uid for found in sorted((r for r in pending if self._matters(r, nodes)), key=by_age)]

    def _matters(self, reservation: CacheReservation, nodes: Set[str]) -> bool:
        refusals: dict[str, Refusal] = {}
        try:
            left = filter_nodes(self._engine, new_cycle(self._cluster, reservation), nodes, refusals)
        except (InputError, PluginError):  # No change to a node mends either of these.
            return False
        return bool(left) or not self._reasons[reservation.uid].issuperset(refusals.values())
