"""Memory beside a real API server, with 250 pods. Runs under hack/lab/isolate."""

from collections.abc import Iterator
from contextlib import ExitStack

from bench import processes
from bench.report import Row
from bench.workload import workload
from cachelet.kube.api import Api, path_of
from tests.support.cluster import KUBECONFIG, NODE, Cluster, pod_manifest
from tests.support.waiting import wait_for

PODS, THREADS = 250, 40


def measure(scale: float) -> Iterator[Row]:
    with Cluster() as cluster, workload() as load, ExitStack() as stack:
        cluster.kill("kube-controller-manager")  # it would evict the pods of a node without a kubelet
        cluster.install_crds()
        cluster.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}})
        runtime, api = processes.Runtime(stack), Api(KUBECONFIG)
        flags = ("--resctrl-root", processes.mount(stack), "--cgroup-root", load.root, "--nri-socket", runtime.socket)
        agent = processes.Daemon(stack, *flags, "--kubeconfig", KUBECONFIG, "--node-name", NODE, metrics=True)
        runtime.await_plugin()
        for number in range(PODS):
            manifest = pod_manifest(f"pod-{number}", load.annotations_of(number), nodeName=NODE)
            made = api.create(path_of("v1", "pods", namespace="default"), manifest)
            runtime.start(load.pod(THREADS, made["metadata"]["uid"]))
        agent.await_pods(PODS)
        wait_for("the last pod's condition", lambda: cluster.condition(f"pod-{PODS - 1}"))
        agent.status()
        agent.scrape()
        rss = agent.memory()
        yield Row("Resident memory, 250 pods, with Kubernetes and gRPC", f"{rss:.1f} MiB", "", "100 MiB", rss <= 100)
