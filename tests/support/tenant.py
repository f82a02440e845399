"""A namespace that edits its pods as fast as the lab's API server allows, and a neighbour that starts containers."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from cachelet.kube.api import Api, Patch, path_of
from tests.support import kernel
from tests.support.cluster import NODE, Cluster, pod_manifest
from tests.support.containerd import Containerd
from tests.support.waiting import wait_for

NAMESPACE = "noisy"
CONFIG = "onFailure: Fail"
CACHE, KOORDINATOR = "cachelet.io/cache", "node.koordinator.sh/resctrl"

_WRITERS = 4
_LONGEST_FLOOD = 300
# In the host's pid namespace, a container's first process can look for itself in the groups.
_SAY_IF_CONFINED = ("sh", "-c", "grep -x $$ /resctrl/cachelet-*/tasks | wc -l; exec sleep 3600")


def large_value(number: int) -> dict[str, str]:
    return {CACHE: f"{number:0250000}"}


def many_keys(number: int) -> dict[str, str]:
    return {f"cachelet.io/k{key}": "" for key in range(12_500)} | {CACHE: f"{number + 1}Ki"}


def aliases(number: int) -> dict[str, str]:
    entries = ",".join("~" * 16_000)
    return {KOORDINATOR: f"{{llc: {{schemataPerCache: &a [{entries}]}}, mb: {{schemataPerCache: *a}}}} # {number}"}


def costliest_valid(number: int) -> dict[str, str]:
    llc = ",".join(f"{{cacheID: {domain},range: [0,50]}}" for domain in range(64))
    mb = ",".join(f"{{cacheID: {domain},percent: {10 + number % 2 * 10}}}" for domain in range(64))
    return {KOORDINATOR: f"{{llc: {{schemataPerCache: [{llc}]}},mb: {{schemataPerCache: [{mb}]}}}} # {number}"}


def prepare(cluster: Cluster) -> None:
    cluster.install_crds()
    cluster.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}})
    cluster.kubectl("create", "namespace", NAMESPACE)
    wait_for("a ServiceAccount", lambda: "default" in cluster.kubectl("get", "serviceaccounts", "-n", NAMESPACE))
    cluster.kill("kube-controller-manager")  # It would evict the pods of a node without a kubelet.
    cluster.kill("kube-scheduler")


def create_pods(api: Api, prefix: str, count: int, annotations: Mapping[str, str] | None = None) -> list[str]:
    names = [f"{prefix}-{number}" for number in range(count)]
    for name in names:
        api.create(path_of("v1", "pods", namespace=NAMESPACE), pod_manifest(name, annotations, nodeName=NODE))
    return names


def edit(api: Api, pod: str, annotations: Mapping[str, str]) -> None:
    patch = [{"op": "add", "path": "/metadata/annotations", "value": annotations}]
    api.request("PATCH", path_of("v1", "pods", pod, NAMESPACE), patch, content_type=Patch.JSON, timeout=60)


@contextmanager
def flood(api: Api, pods: list[str], annotations: Callable[[int], Mapping[str, str]]) -> Iterator[list[int]]:
    """Yields the numbers of the edits so far."""
    numbers, stop, deadline = itertools.count(), threading.Event(), time.monotonic() + _LONGEST_FLOOD
    done: list[int] = []

    def write(own: list[str]) -> None:
        for pod in itertools.cycle(own):
            if stop.is_set() or time.monotonic() > deadline:
                return
            edit(api, pod, annotations(number := next(numbers)))
            done.append(number)

    with ThreadPoolExecutor(_WRITERS) as pool:
        writers = [pool.submit(write, pods[first::_WRITERS]) for first in range(_WRITERS)]
        try:
            yield done
        finally:
            stop.set()
        for writer in writers:
            writer.result()


def starts_confined(containerd: Containerd) -> bool:
    """Whether a new container found itself in a control group of ours as the first thing that it did."""
    pod = containerd.run_pod("quiet", {CACHE: "2ways"}, host_pid=True)
    container = containerd.run_container(pod, _SAY_IF_CONFINED, mounts={"/resctrl": kernel.RESCTRL})
    said = wait_for("its first line", lambda: containerd.output(container))
    containerd.remove_pod(pod)
    return said == ["1"]


def forbidden_is_refused(containerd: Containerd) -> bool:
    pod = containerd.run_pod("greedy", {CACHE: "2ways", "cachelet.io/exclusive": "true"})
    try:
        containerd.run_container(pod)
    except grpc.RpcError as error:
        return "ExclusiveNotAllowed" in error.details()
    finally:
        containerd.remove_pod(pod)
    return False
