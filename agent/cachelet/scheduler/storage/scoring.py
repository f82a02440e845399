"""How well each node suits a pod's volumes, in Stork's points."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple, Self

from cachelet.scheduler.storage.filtering import status_tables
from cachelet.scheduler.storage.volume import NO_SCORES, SKIP_SCORING, Keys, Status, Volume, is_set, prefers_remote

_BEST = 100
_LEAST = 5
# For the same node, rack, zone and region.
_POINTS: Mapping[Status | None, tuple[int, ...]] = {
    Status.ONLINE: (_BEST, 50, 25, 10),
    Status.STORAGE_DOWN: (25, 25, 12, 5),
}


class Topology(NamedTuple):
    """Each level includes those above it, as every zone may have a rack 1. It is empty if the node lacks its label."""

    rack: str
    zone: str
    region: str

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> Self:
        rack = labels.get("px/rack", "")
        zone = labels.get("topology.kubernetes.io/zone", "")
        region = labels.get("topology.kubernetes.io/region", "")
        return cls._shared(rack, zone, region)

    @classmethod
    @lru_cache(maxsize=4096)
    def _shared(cls, rack: str, zone: str, region: str) -> Self:
        """One object for all the nodes of a rack, so that they are compared by identity."""
        return cls(rack and f"{region}/{zone}/{rack}", zone and f"{region}/{zone}/", region and f"{region}//")


class _ReplicaAffinity:
    """A volume for which nodes score higher the nearer they are to its replicas."""

    def __init__(self, volume: Volume, topology_of: Callable[[str], Topology]) -> None:
        self.source = volume.source
        location = volume.location
        self.holders = {node for node in location.replicas if location.status(node) not in (Status.OFFLINE, None)}
        self._areas = {area for node in self.holders for area in topology_of(node) if area}

    def points(self, node: str | None, topology: Topology, status: Status | None) -> int:
        if (points := _POINTS.get(status)) is None:
            return 0
        if node in self.holders:
            return points[0]
        for level, area in enumerate(topology, 1):
            if area in self._areas:
                return points[level]
        return 0


class Scoring:
    def __init__(self, pod_keys: Keys, volumes: Sequence[Volume], topology_of: Callable[[str], Topology]) -> None:
        scored = [] if is_set(pod_keys, NO_SCORES) else [v for v in volumes if not is_set(v.keys, SKIP_SCORING)]
        self._topology_of = topology_of
        self._tables = status_tables(scored)
        self._near: list[_ReplicaAffinity] = []
        self._far: set[str] = set()  # the sources of the volumes to keep away from
        self._avoided: set[str] = set()
        for volume in scored:
            if volume.location.shared_service and prefers_remote(volume.keys):
                self._far.add(volume.source)
                self._avoided |= volume.location.serving
            else:
                self._near.append(_ReplicaAffinity(volume, topology_of))
        self.most = _BEST * max(len(self._near) + bool(self._far), 1)

    def shares(self, nodes: Sequence[str]) -> dict[str, float]:
        """Each node's points, divided by the most that are possible."""
        # But for the few that hold something, nodes of one topology and status score alike, and are worked out once.
        special = {node: node for node in self._avoided.union(*(near.holders for near in self._near))}
        statuses = (map(table.get, nodes) for table in self._tables.values())
        shares = map(cache(self._share), map(special.get, nodes), map(self._topology_of, nodes), *statuses)
        return dict(zip(nodes, shares, strict=True))

    def _share(self, node: str | None, topology: Topology, *statuses: Status | None) -> float:
        if node in self._avoided:
            return _LEAST / self.most
        status = dict(zip(self._tables, statuses, strict=True))
        points = sum(near.points(node, topology, status.get(near.source, Status.ONLINE)) for near in self._near)
        if self._far and all(status.get(source, Status.ONLINE) is Status.ONLINE for source in self._far):
            points += _BEST
        return (points or _LEAST) / self.most
