"""The real scheduler with its real watches, on a made-up cluster whose API server is in memory.

It prints its port once it is ready. Each line of input is a pod that has been bound. It is answered once the watches
have shown that pod, the end of the oldest pod on its node, and the agent's new report.
"""

import json
import random
import sys
import threading
import time
import uuid
from functools import cache

from cachelet.kube import resctrlnode
from cachelet.kube.api import Json, format_time
from cachelet.kube.pods import to_pod
from cachelet.planner.inputs import Inputs
from cachelet.planner.layout import Layout
from cachelet.planner.plan import plan
from cachelet.pod import Pod
from cachelet.policy.config import API_VERSION, parse_text
from cachelet.policy.node import Policy
from cachelet.policy.workloads import all_workloads
from cachelet.resctrl.hardware import discover
from cachelet.resctrl.tree import Tree, read_tree
from cachelet.scheduler.plugins.autoscalers import node_patch
from cachelet.scheduler.service import Options, Scheduler
from cachelet.sim.spec import simulate
from tests.storage import objects
from tests.storage.memory_api import MemoryApi
from tests.support.resctrlnode import published_status
from tests.support.waiting import wait_for

NODES = [f"ip-10-{n // 250}-{n % 250}-{n * 7 % 250}.eu-west-1.compute.internal" for n in range(5000)]
NAMESPACES = [f"team-{number}" for number in range(200)]
CLAIMS = [f"data-{number}" for number in range(500)]
RESERVATIONS = 50
SHARED = [
    *({"cache": size} for size in ("10%", "20%", "25%", "50%", "4Mi", "8Mi")),
    *({"bandwidth": share} for share in ("20%", "50%")),
    *({"cache": size, "bandwidth": "30%"} for size in ("2ways", "4ways")),
    *({"class": name} for name in ("gold", "batch")),
]
EXCLUSIVE = [{"cache": f"{ways}ways", "exclusive": "true"} for ways in (2, 3, 4)]

_PODS_PER_NODE = 10
_MACHINES = {"spr": 35, "skx": 25, "amd": 15, "spr:cdp": 10, "skx-stock": 5, "": 10}  # percent; the last has no agent
_CLASSES = "classes: {gold: {cache: 50%}, batch: {cache: 20%}}\n"
_CONFIGS = {
    _CLASSES + "exclusive: {max: 50%}": 60,
    _CLASSES + "exclusive: {max: 50%}\nnamespaces: [{match: [team-1*], ceiling: {cache: 50%}}]": 20,
    _CLASSES: 20,
}


def pod(
    rng: random.Random, annotations: dict[str, str], namespace: str = "", app: str = "web", claim: str = ""
) -> Json:
    """A Deployment's pod, with what the API server adds to it."""
    uid, owner = (str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(2))
    fields = {"f:spec": {f"f:field{number}": {".": {}, "f:name": {}} for number in range(30)}}
    resources = {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"memory": "1Gi"}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": f"{app}-{uid[:13]}",
            "namespace": namespace or rng.choice(NAMESPACES),
            "uid": uid,
            "creationTimestamp": format_time(time.time()),
            "labels": {"app": app, "pod-template-hash": owner[:8]},
            "annotations": {f"cachelet.io/{key}": value for key, value in annotations.items()},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": owner}],
            "managedFields": [{"manager": "kube-controller-manager", "operation": "Update", "fieldsV1": fields}],
        },
        "spec": {
            "containers": [{"name": "main", "image": "example.com/web:1", "resources": resources}],
            "volumes": [{"name": "token", "projected": {"sources": []}}, *(objects.mounts(claim) if claim else ())],
            "schedulerName": "cachelet",
            "priority": 0,
        },
        "status": {"phase": "Pending", "qosClass": "Burstable"},
    }


@cache
def _machine(profile: str, config: str) -> tuple[Policy, Tree]:
    kernel = simulate(profile)
    return Policy(parse_text(config), discover(kernel)), read_tree(kernel)


class _Agent:
    def __init__(self, node: str, profile: str, config: str) -> None:
        self._node, (self.policy, self._tree) = node, _machine(profile, config)
        self.layout: Layout | None = None

    def report(self, pods: list[Json]) -> Json:
        self.layout = plan(Inputs(self.policy, all_workloads(self.policy, map(to_pod, pods)), self._tree, self.layout))
        status = published_status(self.layout, self._tree, time.time() + 3600)  # It sends no heartbeats.
        found = {"apiVersion": API_VERSION, "kind": resctrlnode.KIND, "metadata": {"name": self._node}}
        return found | {"status": status}

    def takes(self, candidate: Pod) -> bool:
        return not self.policy.resolve(candidate).rejection


class Fleet:
    def __init__(self) -> None:
        self.api, self._rng = MemoryApi(), random.Random(1)
        self._pods: dict[str, list[Json]] = {}
        self._agents: dict[str, _Agent] = {}
        self.api.longhorn = ["volumes", "replicas", "nodes", "sharemanagers"]
        for node in NODES:
            self._add_node(node)
        for claim in CLAIMS:
            self.api.put(objects.claim(claim), objects.volume(claim, objects.LONGHORN), objects.longhorn_volume(claim))
            self.api.put(*(objects.replica(claim, node) for node in self._rng.sample(NODES, 3)))
        with_capacity = (
            n for n, a in self._agents.items() if a.layout and a.layout.free_ways > 1 and a.layout.free_slots
        )
        for number, node in zip(range(RESERVATIONS), with_capacity, strict=False):
            self.api.put(_reservation(number, node), _node(node, node_patch({}, True)))

    def _add_node(self, node: str) -> None:
        rng = self._rng
        self.api.put(_node(node, {}), objects.longhorn_node(node))
        profile, config = (rng.choices(list(table), list(table.values()))[0] for table in (_MACHINES, _CONFIGS))
        agent = _Agent(node, profile, config) if profile else None
        self._pods[node] = pods = []
        for annotations in rng.choices([[{}], SHARED, EXCLUSIVE], [55, 40, 5], k=_PODS_PER_NODE):
            found = pod(rng, rng.choice(annotations))
            if not (agent and agent.takes(to_pod(found))):
                found["metadata"]["annotations"] = {}
            del found["metadata"]["managedFields"]  # the scheduler keeps none of it, but this API server would
            found["spec"] = {"nodeName": node}
            pods.append(found)
        self.api.put(*pods)
        if agent:
            self._agents[node] = agent
            self.api.put(agent.report(pods))

    def bind(self, bound: Json) -> None:
        node = bound["spec"]["nodeName"]
        pods = self._pods[node]
        pods.append(bound)
        self.api.put(bound)
        self.api.delete(pods.pop(0))
        if agent := self._agents.get(node):
            self.api.put(agent.report(pods))


def _node(name: str, annotations: Json) -> Json:
    rack = NODES.index(name) // 40
    labels = {
        "px/rack": f"rack-{rack}",
        "topology.kubernetes.io/zone": f"zone-{rack % 3}",
        "topology.kubernetes.io/region": "region",
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
    }


def _reservation(number: int, node: str) -> Json:
    name = f"db-{number}"
    return {
        "apiVersion": API_VERSION,
        "kind": "CacheReservation",
        "metadata": {"name": name, "uid": name, "creationTimestamp": format_time(time.time())},
        "spec": {"owners": [{"object": {"namespace": "default"}, "labelSelector": {"matchLabels": {"app": name}}}]},
        "status": {"phase": "Available", "nodeName": node, "allocatable": {"slots": 1, "ways": 2}},
    }


def main() -> None:
    fleet = Fleet()
    scheduler = Scheduler(fleet.api, Options(listen=("127.0.0.1", 0)))
    threading.Thread(target=scheduler.run, daemon=True).start()
    wait_for("the caches", scheduler.active, 600)
    up = ("cachelet_scheduler_storage_source_up", {"source": "longhorn"})
    wait_for("Longhorn", lambda: scheduler.metrics.registry.get_sample_value(*up), 600)
    print(scheduler.server.server_address[1], flush=True)
    for line in sys.stdin:
        fleet.bind(json.loads(line))
        print(flush=True)


if __name__ == "__main__":
    main()
