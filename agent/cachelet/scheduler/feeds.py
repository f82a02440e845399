"""The watches that fill the cluster's picture."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar

from cachelet.kube import resctrlnode, reservations
from cachelet.kube.api import path_of
from cachelet.kube.pods import UNFINISHED
from cachelet.kube.reservations import CacheReservation
from cachelet.scheduler import records
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.context import Context

T = TypeVar("T")


class _Feed(Generic[T]):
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


def connect(context: Context) -> None:
    cluster = context.cluster

    def set_agent(name: str, record: records.AgentRecord | None) -> None:
        cluster.set_agent(name, record, time.time())

    def set_reservation(uid: str, record: CacheReservation | None) -> None:
        if record:
            cluster.offer_reservation(record)
        else:
            cluster.set_reservation(uid, None)

    nodes = _Feed(cluster, cluster.nodes, lambda node: node.name, cluster.set_node)
    agents = _Feed(cluster, cluster.agents, lambda agent: agent.name, set_agent)
    pods = _Feed(cluster, cluster.pods, lambda pod: pod.uid, cluster.set_pod)
    reserved = _Feed(cluster, cluster.reservations, lambda reservation: reservation.uid, set_reservation)
    context.watch(path_of("v1", "nodes"), records.read_node_record, nodes)
    context.watch(resctrlnode.COLLECTION, records.read_agent_record, agents)
    context.watch(path_of("v1", "pods"), records.read_pod_record, pods, fields=UNFINISHED)
    context.watch(reservations.COLLECTION, reservations.read_reservation, reserved)
