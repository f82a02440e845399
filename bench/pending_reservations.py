"""The scheduler's CPU on 5,000 nodes, at rest and while pods come and go: with no Pending reservation, and with 20."""

import random
import threading
import time
from collections.abc import Iterator

from bench.extender_fleet import NODES, Fleet, pod
from bench.report import Row
from cachelet.kube.api import Json, format_time
from cachelet.policy.config import API_VERSION
from cachelet.scheduler.service import Options, Scheduler
from tests.support.waiting import wait_for

_PENDING = 20
_PODS_PER_SECOND = 5
_SECONDS = 60  # Each Pending reservation is tried on every node once in this time.
_TARGET = 1


def _too_large(number: int) -> Json:
    name, annotations = f"large-{number}", {"cachelet.io/cache": f"{12 + number}ways", "cachelet.io/exclusive": "true"}
    return {
        "apiVersion": API_VERSION,
        "kind": "CacheReservation",
        "metadata": {"name": name, "uid": name, "creationTimestamp": format_time(time.time())},
        "spec": {"owners": [{"object": {"name": name}}], "template": {"metadata": {"annotations": annotations}}},
    }


def _cpu_percent(fleet: Fleet, seconds: float, pods_per_second: int) -> float:
    """This thread plays the cluster, so its own time is left out."""
    rng = random.Random(3)
    began, cpu = time.monotonic(), time.process_time() - time.thread_time()
    for number in range(1, int(seconds * pods_per_second) + 1):
        fleet.bind(pod(random.Random(), {}) | {"spec": {"nodeName": rng.choice(NODES)}})
        time.sleep(max(0, began + number / pods_per_second - time.monotonic()))
    time.sleep(max(0, began + seconds - time.monotonic()))
    return 100 * (time.process_time() - time.thread_time() - cpu) / (time.monotonic() - began)


def measure(scale: float) -> Iterator[Row]:
    fleet = Fleet()
    scheduler = Scheduler(fleet.api, Options(listen=("127.0.0.1", 0)))
    threading.Thread(target=scheduler.run, daemon=True).start()
    wait_for("the caches", scheduler.active, 600)
    up = ("cachelet_scheduler_storage_source_up", {"source": "longhorn"})
    wait_for("Longhorn", lambda: scheduler.metrics.registry.get_sample_value(*up), 600)
    without = {rate: _cpu_percent(fleet, _SECONDS * scale, rate) for rate in (0, _PODS_PER_SECOND)}

    def refused() -> int:
        with scheduler.cluster.lock:
            return sum("no node fits" in str(found.status) for found in scheduler.cluster.reservations.values())

    fleet.api.put(*map(_too_large, range(_PENDING)))
    wait_for("their conditions", lambda: refused() == _PENDING, 600)
    time.sleep(5)  # Writing a condition makes the controller try that reservation once more.
    for rate, load in ((0, "nothing changing"), (_PODS_PER_SECOND, f"{_PODS_PER_SECOND} pods replaced a second")):
        own = _cpu_percent(fleet, _SECONDS * scale, rate)
        figure, baseline = f"Scheduler CPU, {_PENDING} Pending reservations, {load}", f"none: {without[rate]:.2f}%"
        yield Row(figure, f"{own:.2f}% of a core", baseline, f"{_TARGET}%", own <= _TARGET)
