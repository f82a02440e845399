"""A real control plane, kubelet and containerd, for the daemons of any version. It needs hack/lab/isolate."""

import json
from contextlib import contextmanager
from pathlib import Path

from tests.release.daemons import GrpcClient, free_address, is_ready, mounted_simulator, running
from tests.release.local_node import CONFIG, PODS, PROFILE, exclusive, has_placed
from tests.support.cluster import KUBECONFIG, NODE, Cluster, pod_manifest
from tests.support.containerd import NRI_SOCKET, Containerd
from tests.support.waiting import wait_for, wait_until_equal

RESCTRL = Path("/sys/fs/resctrl")
EXTENDER_ADDRESS = "127.0.0.1:8888"
LIMITED = {"default/limited": {"koordinator.sh/networkQOS": '{"ingressLimit": "20M", "egressLimit": "10M"}'}}
CLUSTER_PODS = PODS | LIMITED


@contextmanager
def started_cluster():
    verbs = {f"{verb}Verb": verb for verb in ("filter", "prioritize", "bind", "preempt")}
    extender = {"urlPrefix": f"http://{EXTENDER_ADDRESS}", "weight": 5, "nodeCacheCapable": True, "httpTimeout": "30s"}
    with Containerd(), Cluster([extender | verbs]) as cluster:
        cluster.start_kubelet()
        cluster.kubectl("create", "namespace", "ci")
        wait_for("its ServiceAccount", lambda: cluster.kubectl("get", "-n", "ci", "serviceaccounts", "-o", "name"))
        cluster.kill("kube-controller-manager")  # It would taint the nodes that have no kubelet.
        remove_taints(cluster, NODE)
        yield cluster


def remove_taints(cluster, node):
    cluster.kubectl("patch", "node", node, "--type=merge", "-p", '{"spec": {"taints": null}}')


def install_crds(cluster, version):
    cluster.kubectl("apply", "-f", str(version.source / "deploy/crds"))
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=60s")


def add_node(cluster, name):
    room = {"cpu": "64", "memory": "256Gi", "pods": "250"}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    metadata = {"name": name, "labels": {"kubernetes.io/hostname": name}}
    cluster.apply({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})
    remove_taints(cluster, name)


def clear(cluster):
    cluster.kubectl("delete", "pods", "--all", "--all-namespaces", "--force", "--wait=false")
    cluster.kubectl("delete", "cachereservations,resctrlnodes,events", "--all", "--wait=false")
    cluster.kubectl("delete", "nodes", f"--selector=kubernetes.io/hostname!={NODE}", "--wait=false")


def pod(key, annotations, labels=None, **spec):
    namespace, name = key.split("/")
    manifest = pod_manifest(name, annotations, automountServiceAccountToken=False, **spec)
    manifest["metadata"] |= {"namespace": namespace, "labels": labels or {}}
    return manifest


def reservation(name, node, ways, **spec):
    template = {
        "metadata": {"annotations": exclusive(ways)},
        "spec": {"nodeSelector": {"kubernetes.io/hostname": node}},
    }
    owners = [{"object": {"namespace": "default"}, "labelSelector": {"matchLabels": {"owns": name}}}]
    spec = {"template": template, "owners": owners, "ttl": 0, **spec}
    return {"apiVersion": "cachelet.io/v1alpha1", "kind": "CacheReservation", "metadata": {"name": name}, "spec": spec}


def status_of(cluster, kind, name):
    return (cluster.get(kind, name) or {}).get("status", {})


def wait_for_phase(cluster, name, phase):
    wait_until_equal(lambda: status_of(cluster, "cachereservation", name).get("phase"), phase)


def scheduler(version, folder, *arguments, import_from=()):
    command = ["-m", "cachelet", "scheduler", "--kubeconfig", KUBECONFIG, "--listen", EXTENDER_ADDRESS, *arguments]
    environment = version.environment(*import_from)
    return running(command, environment, folder / "scheduler.log", lambda: is_ready(EXTENDER_ADDRESS))


def simulated_agent(version, folder, node):
    """An agent for a node without a kubelet, where pods are bound and never start."""
    (folder := folder / node).mkdir()
    (folder / "cgroup").mkdir()
    (folder / "config.yaml").write_text(CONFIG)
    arguments = [
        *("-m", "cachelet", "run", "--simulate", PROFILE, "--config", folder / "config.yaml", "--nri-socket", ""),
        *("--socket", folder / "cachelet.sock", "--cgroup-root", folder / "cgroup", "--exec-events", "none"),
        *("--kubeconfig", KUBECONFIG, "--node-name", node),
    ]
    return running(arguments, version.environment(), folder / f"{node}.log", (folder / "cachelet.sock").exists)


class KubeletNode:
    """The node of the real kubelet."""

    def __init__(self, cluster, release, folder):
        self._cluster, self._release, self._folder = cluster, release, folder
        self.client = GrpcClient(release, folder / "cachelet.sock")
        self.metrics_address = free_address()
        self.default_group_file = folder / "cachelet.default-group.json"
        (folder / "config.yaml").write_text(CONFIG)

    def simulator(self):
        return mounted_simulator(self._release, PROFILE, RESCTRL, self._folder / "sim.log")

    def agent(self, version, sweep_interval=300):
        arguments = [
            *("-m", "cachelet", "run", "--config", self._folder / "config.yaml", "--resctrl-root", RESCTRL),
            *("--socket", self._folder / "cachelet.sock", "--nri-socket", NRI_SOCKET),
            *("--kubeconfig", KUBECONFIG, "--node-name", NODE),
            *("--metrics-address", self.metrics_address, "--sweep-interval", sweep_interval),
        ]
        log = self._folder / "agent.log"
        return running(arguments, version.environment(), log, lambda: is_ready(self.metrics_address))

    def start_pods(self):
        """Start the pods, a reservation that waits for its owner, and one that its owner has used."""
        cluster = self._cluster
        pods = [pod(key, annotations, nodeName=NODE) for key, annotations in CLUSTER_PODS.items()]
        reservations = [reservation("waiting", NODE, 2, allocatePolicy="Restricted"), reservation("used", NODE, 1)]
        cluster.apply({"apiVersion": "v1", "kind": "List", "items": pods + reservations})
        wait_for_phase(cluster, "waiting", "Available")
        wait_for_phase(cluster, "used", "Available")
        cluster.apply(pod("default/owner", exclusive(1), {"owns": "used"}))
        wait_for_phase(cluster, "used", "Succeeded")
        cluster.kubectl("wait", "--for=condition=Ready", "pods", "--all", "--all-namespaces", "--timeout=180s")
        # This edit reaches only the API server, so the runtime tells each later agent of the old value.
        cluster.kubectl("annotate", "--overwrite", "pod", "shared-small", "cachelet.io/cache=2ways")
        wait_for("the edit", lambda: "2ways" in json.dumps(self.client.status()["pods"]["default/shared-small"]))
        self.wait_until_settled()

    def wait_until_settled(self):
        def is_settled():
            status = self.client.status()
            published = status_of(self._cluster, "resctrlnode", NODE)
            groups = {group["name"]: group["schemata"] for group in published.get("groups", ())}
            return (
                status["complete"]
                and has_placed(status, [*CLUSTER_PODS, "default/owner"])
                and published.get("agent", {}).get("state") == "Running"
                and groups == {name: group["schemata"] for name, group in status["groups"].items()}
                and sum(name.startswith("cachelet-reserved-") for name in groups) == 1
            )

        wait_for("the agent to have placed and published all pods", is_settled)
