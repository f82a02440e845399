"""`kubectl cachelet nodes` beside `kubectl get resctrlnodes`, on a real API server. Runs under hack/lab/isolate."""

import json
import os
import statistics
import subprocess
import sysconfig
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from bench.report import Row, ms
from cachelet.kube.api import Api, Json, format_time
from cachelet.kube.resctrlnode import COLLECTION, KIND
from cachelet.policy.config import API_VERSION
from tests.support.cluster import HOME, KUBECONFIG, Cluster
from tests.support.paths import KUBERNETES, ROOT

NODES, PAIRS = 5000, 9


def measure(scale: float) -> Iterator[Row]:
    with Cluster() as cluster:
        for component in ("kube-controller-manager", "kube-scheduler"):
            cluster.kill(component)
        cluster.install_crds()
        _publish(json.loads((ROOT / "tests/data/releases/21cb34e/resctrlnode.json").read_text())["status"])
        commands = ("cachelet nodes", "get resctrlnodes")
        times = [[_seconds(command) for command in commands] for _ in range(1 + max(2, round(PAIRS * scale)))]
    ours, theirs = map(statistics.median, zip(*times[1:], strict=True))  # The first pair fills kubectl's cache.
    figure, baseline = f"`kubectl cachelet nodes`, {NODES:,} nodes", f"`kubectl get resctrlnodes`: {ms(theirs)}"
    yield Row(figure, f"{ms(ours)}: {ours / theirs:.2f}x", baseline, "2x", ours <= 2 * theirs)


def _publish(status: Json) -> None:
    api = Api(KUBECONFIG)
    status["agent"]["heartbeatTime"] = format_time(time.time())

    def publish(number: int) -> None:
        name = f"ip-10-0-{number // 250}-{number % 250}.eu-west-1.compute.internal"
        made = api.create(COLLECTION, {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}})
        api.replace(f"{COLLECTION}/{name}/status", made | {"status": status})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(publish, range(NODES)))


def _seconds(command: str) -> float:
    environment = {"PATH": sysconfig.get_path("scripts"), "KUBECONFIG": KUBECONFIG, "KUBECACHEDIR": HOME / "cache"}
    began = time.perf_counter()
    table = subprocess.check_output([KUBERNETES / "bin/kubectl", *command.split()], env=os.environ | environment)
    seconds = time.perf_counter() - began
    assert table.count(b"\n") == 1 + NODES
    return seconds
