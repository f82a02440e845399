"""The watches that keep the scheduler's cache of the cluster up to date."""

import time
from collections.abc import Callable, Iterable, Mapping
from http import HTTPStatus
from typing import Any, Generic, TypeVar

from cachelet.kube import resctrlnode, reservations
from cachelet.kube.api import Api, Json, path_of
from cachelet.kube.fair_share import FairShare
from cachelet.kube.pods import UNFINISHED
from cachelet.kube.reservations import CacheReservation
from cachelet.kube.watch import Consumer, Watch
from cachelet.scheduler import records
from cachelet.scheduler.cluster import Cluster
from cachelet.service.loop import EventLoop

T = TypeVar("T")


class RequiredWatch(Watch[T]):
    """A watch that scheduling waits for. A resource whose CRD is not installed counts as empty."""

    def __init__(
        self, api: Api, path: str, convert: Callable[[Json], T], consumer: Consumer[T], fields: str = ""
    ) -> None:
        super().__init__(api, path, convert, consumer, fields=fields)
        self._plural = path.rpartition("/")[2]

    def missing(self) -> list[str]:
        not_installed = self.error is not None and self.error.status == HTTPStatus.NOT_FOUND
        if self.synced.is_set() or not_installed:
            return []
        return [f"the {self._plural} are not known yet: {self.problem}"]


class _CacheWriter(Generic[T]):
    def __init__(
        self,
        cluster: Cluster,
        known: Mapping[str, T],
        key: Callable[[T], str],
        store: Callable[[str, T | None], object],
    ) -> None:
        self._lock, self._known, self._key, self._store = cluster.lock, known, key, store

    def listed(self, items: Iterable[T]) -> None:
        listed = {self._key(item): item for item in items}
        with self._lock:
            for key in self._known.keys() - listed.keys():
                self._store(key, None)
            for key, item in listed.items():
                self._store(key, item)

    def changed(self, item: T) -> None:
        with self._lock:
            self._store(self._key(item), item)

    def deleted(self, item: T) -> None:
        with self._lock:
            self._store(self._key(item), None)


class _ReservationWriter(_CacheWriter[CacheReservation]):
    def __init__(self, api: Api, cluster: Cluster) -> None:
        super().__init__(cluster, cluster.reservations, lambda reservation: reservation.uid, self._set)
        self._api, self._cluster = api, cluster

    def listed(self, items: Iterable[CacheReservation]) -> None:
        """An item that is older than the cache's was listed before a write of ours, or after a restore of etcd."""
        listed = {item.uid: item for item in items}
        with self._lock:
            super().listed(listed.values())
            ahead = [known for uid, known in self._known.items() if known.version > listed[uid].version]
        for known in ahead:
            current = reservations.read_reservation(self._api.get(f"{reservations.COLLECTION}/{known.name}"))
            with self._lock:
                if self._known.get(current.uid) is known:
                    self._cluster.set_reservation(current.uid, current)

    def _set(self, uid: str, record: CacheReservation | None) -> None:
        if record:
            self._cluster.set_reservation_if_newer(record)
        else:
            self._cluster.set_reservation(uid, None)


def cluster_watches(api: Api, cluster: Cluster, loop: EventLoop) -> list[RequiredWatch[Any]]:
    def set_agent(name: str, record: records.AgentRecord | None) -> None:
        cluster.set_agent(name, record, time.time())

    nodes = _CacheWriter(cluster, cluster.nodes, lambda node: node.name, cluster.set_node)
    agents = _CacheWriter(cluster, cluster.agents, lambda agent: agent.name, set_agent)
    pod_writer = _CacheWriter(cluster, cluster.pods, lambda pod: pod.uid, cluster.set_pod)
    pods = FairShare(pod_writer, lambda record, pod: record._replace(pod=pod), loop)
    reserved = _ReservationWriter(api, cluster)
    return [
        RequiredWatch(api, path_of("v1", "nodes"), records.read_node_record, nodes),
        RequiredWatch(api, resctrlnode.COLLECTION, records.read_agent_record, agents),
        RequiredWatch(api, path_of("v1", "pods"), records.read_pod_record, pods, fields=UNFINISHED),
        RequiredWatch(api, reservations.COLLECTION, reservations.read_reservation, reserved),
    ]
