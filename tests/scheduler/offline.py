"""The scheduler without an API server: the test fills its cache of the cluster."""

import json
import time
from functools import cache
from types import SimpleNamespace

from prometheus_client import CollectorRegistry

from cachelet.kube.reservations import CacheReservation
from cachelet.planner.inputs import Inputs
from cachelet.planner.observe import plan_in_mode
from cachelet.policy.config import parse_text
from cachelet.policy.fields import Field
from cachelet.policy.node import Policy
from cachelet.policy.workloads import all_workloads
from cachelet.resctrl.hardware import discover
from cachelet.resctrl.tree import read_tree
from cachelet.scheduler import Context, Registry, records
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.config import build_profiles
from cachelet.scheduler.engine import Engine
from cachelet.scheduler.extender import Extender
from cachelet.scheduler.waiting import WaitingPods
from cachelet.service.loop import EventLoop
from cachelet.sim.spec import simulate
from tests.support.resctrlnode import published_status


def manifest(name, namespace="default", labels=None, node="", annotations=None, **ours):
    annotations = (annotations or {}) | {f"cachelet.io/{k.rstrip('_').replace('_', '-')}": v for k, v in ours.items()}
    metadata = {"name": name, "uid": name, "namespace": namespace, "labels": labels or {}, "annotations": annotations}
    return {"metadata": metadata, "spec": {"nodeName": node}}


@cache
def _machine(profile):
    kernel = simulate(profile)
    return discover(kernel), read_tree(kernel)


def resctrl_node(name, profile, config="", pods=(), foreign=(), throttles=None):
    """The object that an agent with these pods would publish."""
    hardware, tree = _machine(profile)
    tree = {**tree, **dict.fromkeys(foreign, tree[""])}
    policy = Policy(parse_text(config), hardware)
    layout = plan_in_mode(Inputs(policy, all_workloads(policy, pods), tree, throttles=throttles or {}))
    return {"metadata": {"name": name}, "status": published_status(layout, tree, time.time())}


class OfflineScheduler:
    def __init__(self):
        self.cluster, self.engine, self.failures, self.events = Cluster(), Engine(), [], []
        waiting = WaitingPods(None, self.cluster, self.engine, EventLoop())
        self.extender = Extender(self.cluster, self.engine, None, waiting, list, self.failures.append)
        events = SimpleNamespace(
            emit=lambda subject, reason, message, warning: self.events.append((subject.name, message))
        )
        self.context = Context(None, self.cluster, self.engine, events, CollectorRegistry(), waiting.reconsider, bool)
        self.configure(None)

    def configure(self, document, registry=None):
        self.engine.profiles = build_profiles(Field(document), registry or Registry(), self.context)

    def add_node(self, name, profile="", config="", labels=None, **more):
        self.cluster.set_node(name, records.NodeRecord(name, labels or {}))
        if profile:
            record = records.read_agent_record(resctrl_node(name, profile, config, **more))
            self.cluster.set_agent(name, record, time.time())

    def bind(self, name, node, **more):
        self.cluster.set_pod(name, records.read_pod_record(manifest(name, node=node, **more)))

    def reserve(self, name, node, ways, owners=(), **spec):
        status = {
            "phase": "Available",
            "nodeName": node,
            "allocatable": {"slots": 1, "ways": ways, "cache": ways * 3328 * 1024},
            "currentOwners": [{"namespace": "default", "name": owner, "uid": owner} for owner in owners],
        }
        spec = {"owners": [{"labelSelector": {"matchLabels": {"app": "db"}}}], **spec}
        self.cluster.set_reservation(name, CacheReservation(name, name, 1, time.time(), False, spec, status))

    def ask(self, verb, **request):
        return json.loads(self.extender.verbs[verb](json.dumps(request).encode()))

    def filter(self, pod):
        """Each node's reason, which is empty if it passes."""
        reply = self.ask("filter", Pod=pod, NodeNames=list(self.cluster.nodes))
        reasons = {**reply["FailedNodes"], **reply["FailedAndUnresolvableNodes"]}
        return dict.fromkeys(reply["NodeNames"], "") | {n: r.removeprefix("cachelet: ") for n, r in reasons.items()}

    def scores(self, pod):
        return {s["Host"]: s["Score"] for s in self.ask("prioritize", Pod=pod, NodeNames=list(self.cluster.nodes))}
