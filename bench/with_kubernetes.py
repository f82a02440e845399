"""A node of 250 pods with everything on, beside a real API server. Runs under hack/lab/isolate.

It gives the agent's memory, and the time until a throttle is in force.
"""

import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median

from bench import processes
from bench.report import Row, ms
from bench.workload import Workload, workload
from cachelet.kube.api import Api, path_of
from cachelet.resctrl.real import RealResctrl
from cachelet.resctrl.tree import group_names, read_schemata, read_tasks
from tests.network.host_network import BOTH, HostNetwork
from tests.network.links import shaping
from tests.support.cluster import KUBECONFIG, NODE, Cluster, pod_manifest
from tests.support.throttles import THROTTLES, throttle_manifest
from tests.support.waiting import wait_for

PODS, THREADS = 250, 40
_GUARD = "guard: {capacity: 200GB/s, throttle: [{class: batch}]}"


def measure(scale: float) -> Iterator[Row]:
    with Cluster() as cluster, workload() as load, ExitStack() as stack:
        cluster.kill("kube-controller-manager")  # it would evict the pods of a node without a kubelet
        cluster.install_crds()
        cluster.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}})
        runtime, api, root = processes.Runtime(stack), Api(KUBECONFIG), processes.mount(stack)
        flags = ("--resctrl-root", root, "--cgroup-root", load.root, "--nri-socket", runtime.socket)
        flags += ("--kubeconfig", KUBECONFIG, "--node-name", NODE)
        agent = processes.Daemon(stack, *flags, metrics=True, config=processes.CONFIG + _GUARD)
        runtime.await_plugin()
        for number in range(PODS - 1):
            runtime.start(load.pod(THREADS, _create(api, number, load.annotations_of(number))))
        _start_with_network_limits(stack, load, runtime, _create(api, PODS - 1, BOTH))
        agent.await_pods(PODS)
        wait_for("the last pod's condition", lambda: cluster.condition(f"pod-{PODS - 1}"))
        wait_for("the guard", lambda: agent.status().get("guard"))
        agent.scrape()
        rss = agent.memory()
        yield Row("Resident memory, 250 pods, everything on", f"{rss:.1f} MiB", "", "90 MiB", rss <= 90)
        yield _throttles(api, RealResctrl(root), max(3, int(20 * scale)))


def _create(api: Api, number: int, annotations: dict[str, str]) -> str:
    manifest = pod_manifest(f"pod-{number}", annotations, nodeName=NODE)
    return api.create(path_of("v1", "pods", namespace="default"), manifest)["metadata"]["uid"]


def _start_with_network_limits(stack: ExitStack, load: Workload, runtime: processes.Runtime, uid: str) -> None:
    namespace = HostNetwork(stack).pod("limited").network_namespace
    command = ["nsenter", f"--net={namespace}", "sh", "-c", "echo; exec sleep 3600"]
    load.processes.append(process := subprocess.Popen(command, stdout=subprocess.PIPE))
    assert process.stdout
    process.stdout.readline()
    (pod := load.pod(uid=uid)).add(process.pid)
    runtime.start(pod)
    wait_for("its qdiscs", lambda: all(shaping("limited")))


def _throttles(api: Api, fs: RealResctrl, count: int) -> Row:
    def in_force() -> bool:
        try:
            groups = (name for name in group_names(fs) if read_schemata(fs, name).get("MB") == {0: 20, 1: 20})
            return any(len(read_tasks(fs, name)) == THREADS for name in groups)
        except OSError:  # A group went while it was being read.
            return False

    answered, applied = [], []
    for number in range(count):
        began = time.monotonic()
        api.create(THROTTLES, throttle_manifest(f"incident-{number}", podName=f"pod-{number}"))
        answered.append(time.monotonic() - began)
        wait_for("the throttle", in_force)
        applied.append(time.monotonic() - began)
        api.delete(f"{THROTTLES}/incident-{number}")
        wait_for("its end", lambda: not in_force())
        time.sleep(1)
    text, baseline = f"{ms(median(applied))}, at worst {ms(max(applied))}", f"creating it: {ms(median(answered))}"
    return Row("Time until a throttle is in force, 250 pods", text, baseline, "1 s", max(applied) <= 1)
