"""The whole scheduler on a thread, with an API server in memory."""

import gc
import http.client
import json
import re
import threading
from contextlib import closing

import pytest

from cachelet.kube.api import ApiError
from cachelet.scheduler import Profile, Weighted
from cachelet.scheduler.plugins.capacity import CacheCapacity, SpreadWays
from cachelet.scheduler.service import Options, Scheduler
from tests.scheduler.offline import manifest, resctrl_node
from tests.storage.memory_api import MemoryApi
from tests.support.paths import ROOT
from tests.support.waiting import wait_for, wait_until_equal

WAYS = {"cache": "4ways", "exclusive": "true"}


class PodApi(MemoryApi):
    """It also gets pods, and records writes."""

    def __init__(self):
        super().__init__()
        self.pods, self.writes = {}, []

    def add_pod(self, name, **more):
        self.pods[name] = pod = {"apiVersion": "v1", "kind": "Pod", **manifest(name, **more)}
        pod["metadata"]["resourceVersion"] = "1"
        self.put(pod)
        return pod

    def get(self, path):
        if "/pods/" not in path:
            raise ApiError(404, "not found")
        return self.pods[path.rpartition("/")[2]]

    def patch(self, path, body):
        self.writes.append((path.rpartition("/")[2], *body["metadata"]["annotations"]))
        return self.get(path)

    def create(self, path, body):
        self.writes.append((path.rpartition("/")[2], body.get("reason")))
        return body


@pytest.fixture
def api():
    api = PodApi()
    api.put({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}})
    node = resctrl_node("n", "skx", "exclusive: {max: 5ways}")
    api.put({"apiVersion": "cachelet.io/v1alpha1", "kind": "ResctrlNode", **node})
    return api


@pytest.fixture
def running(api):
    scheduler = Scheduler(api, Options(listen=("127.0.0.1", 0)))
    scheduler.engine.profiles["spread"] = Profile().add_plugins(CacheCapacity(), Weighted(SpreadWays(), 3))
    thread = threading.Thread(target=scheduler.run)
    thread.start()
    try:
        wait_for("the caches", scheduler.active)
        yield scheduler
    finally:
        scheduler.loop.stop()
        thread.join()
        gc.unfreeze()


def call(scheduler, path, **request):
    with closing(http.client.HTTPConnection(*scheduler.server.server_address, timeout=60)) as link:
        link.request("POST" if request else "GET", path, json.dumps(request) if request else None)
        reply = link.getresponse()
        return json.load(reply) if request else reply.read().decode()


def metric(scheduler, name, **labels):
    return scheduler.metrics.registry.get_sample_value(f"cachelet_scheduler_{name}", labels)


def test_a_refused_pod_is_reported_and_then_requeued_when_ways_come_free(api, running):
    first, second = api.add_pod("first", node="n", **WAYS), api.add_pod("second", **WAYS)
    wait_for("the pods", lambda: len(running.cluster.pods) == 2)
    assert call(running, "/filter", Pod=second, NodeNames=["n"])["NodeNames"] == []
    wait_until_equal(lambda: api.writes, [("events", "NoNodeFits")])
    assert (metric(running, "waiting_pods"), metric(running, "failures_total", kind="NoNodeFits")) == (1, 1)
    api.delete(first)
    wait_until_equal(lambda: api.writes[1:], [("second", "scheduler.cachelet.io/retry")])


def test_a_pod_is_assumed_from_its_bind_and_so_a_second_one_is_refused(api, running):
    def bind(name):
        api.add_pod(name, scheduling_profile="spread", **WAYS)
        return call(running, "/bind", PodName=name, PodUID=name, PodNamespace="default", Node="n")

    assert bind("first") == {"Error": ""}
    assert bind("second") == {"Error": "cachelet: cannot bind to n: too few free exclusive ways"}
    assert (metric(running, "binds_total"), metric(running, "holds")) == (1, 1)
    assert metric(running, "request_duration_seconds_count", verb="bind") == 2
    api.add_pod("first", node="n", **WAYS)
    wait_until_equal(lambda: metric(running, "holds"), 0)


def test_the_manual_names_every_metric(running):
    manual = (ROOT / "docs/scheduler.md").read_text() + (ROOT / "docs/storage.md").read_text()
    names = re.findall(r"^# TYPE cachelet_scheduler_(\w+)", call(running, "/metrics"), re.MULTILINE)
    assert {"active", "reservations", "log_lines_dropped_total"} <= set(names)
    assert [name for name in names if name not in manual and not name.endswith("_created")] == []
