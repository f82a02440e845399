"""A reservation that fits nowhere, in the whole scheduler on an API server in memory."""

import threading
import time

import pytest

from cachelet.kube.api import format_time
from cachelet.scheduler.reservations import controller
from cachelet.scheduler.service import Options, Scheduler
from tests.scheduler.offline import manifest, resctrl_node
from tests.storage.memory_api import MemoryApi
from tests.support.waiting import wait_for

NODES = ["a", "b", "c"]
CACHELET = "cachelet.io/v1alpha1"


def agent(name, ways):
    found = resctrl_node(name, "skx", f"exclusive: {{max: {ways}ways}}")
    return found | {"apiVersion": CACHELET, "kind": "ResctrlNode"}


def node(name, **spec):
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": spec}


class PendingCluster:
    def __init__(self):
        self.api, self.filtered = MemoryApi(), []
        self.api.put(*map(node, NODES), *(agent(name, 2) for name in NODES))
        self.scheduler = Scheduler(self.api, Options(listen=("127.0.0.1", 0)))
        run_filters = self.scheduler.engine.filter

        def record(cycle, nodes):
            self.filtered.append(sorted(nodes))
            return run_filters(cycle, nodes)

        self.scheduler.engine.filter = record

    def reserve(self):
        template = {"metadata": {"annotations": {"cachelet.io/cache": "3ways", "cachelet.io/exclusive": "true"}}}
        metadata = {"name": "db", "uid": "db", "creationTimestamp": format_time(time.time())}
        spec = {"owners": [{"object": {"name": "db"}}], "template": template}
        self.api.put({"apiVersion": CACHELET, "kind": "CacheReservation", "metadata": metadata, "spec": spec})

    def status(self):
        return self.scheduler.cluster.reservations["db"].status

    def replace_a_pod(self, name):
        self.filtered.clear()
        self.api.put(manifest(name, node="b") | {"apiVersion": "v1", "kind": "Pod"})
        wait_for("the node to be filtered", lambda: any("b" in nodes for nodes in self.filtered))


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(controller, "_RESYNC_INTERVAL", 3600)
    cluster = PendingCluster()
    thread = threading.Thread(target=cluster.scheduler.run)
    thread.start()
    try:
        wait_for("the caches", cluster.scheduler.active)
        cluster.reserve()
        wait_for("its condition", lambda: "exclusive.max (3 nodes)" in str(cluster.status()))
        yield cluster
    finally:
        cluster.scheduler.loop.stop()
        thread.join()


def test_a_change_that_does_not_help_costs_only_that_nodes_filter(cluster):
    cluster.replace_a_pod("first")  # The attempts that follow the writing of its condition end before this does.
    cluster.replace_a_pod("second")
    cluster.replace_a_pod("third")
    assert cluster.filtered == [["b"]]


def test_a_node_that_gains_room_gets_it(cluster):
    cluster.replace_a_pod("first")
    cluster.api.put(agent("c", 4))
    wait_for("its place", lambda: cluster.status().get("nodeName") == "c")


def test_a_new_reason_reaches_its_condition(cluster):
    cluster.replace_a_pod("first")
    cluster.api.put(node("a", unschedulable=True))
    wait_for("the reason", lambda: "has the taint" in str(cluster.status()))
