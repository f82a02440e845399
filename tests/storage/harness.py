"""The plugin with its real caches, behind the real engine, fed from memory."""

from prometheus_client import CollectorRegistry

from cachelet.kube.pods import to_pod
from cachelet.policy.annotations import READ_PREFIXES
from cachelet.policy.fields import Field
from cachelet.scheduler import Context, Cycle, Profile, Weighted
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.engine import Engine
from cachelet.scheduler.records import NodeRecord, subject_of
from cachelet.scheduler.storage.plugin import Storage
from tests.storage.memory_api import MemoryApi
from tests.storage.objects import mounts, stork
from tests.support.waiting import wait_for

_LABELS = {"rack": "px/rack", "zone": "topology.kubernetes.io/zone", "region": "topology.kubernetes.io/region"}


class StorageHarness:
    def __init__(self):
        self.api, self.cluster, self.engine = MemoryApi(), Cluster(), Engine()
        self.reconsidered = 0
        self.context = Context(
            self.api, self.cluster, self.engine, None, CollectorRegistry(), self._reconsider, lambda: True
        )

    def _reconsider(self):
        self.reconsidered += 1

    def add_nodes(self, *names, **place):
        for name in names:
            self.cluster.set_node(name, NodeRecord(name, {_LABELS[level]: v for level, v in place.items() if v}))

    def start(self, **parameters):
        plugin = Storage(Field(parameters), self.context)
        self.engine.profiles = {"default": Profile().add_plugins(Weighted(plugin, 1))}
        for service in self.context.services:
            service.start()
        wait_for("readiness", lambda: not any(missing() for missing in self.context.readiness))

    def stop(self):
        for service in self.context.services:
            service.stop()

    def cycle(self, *claims, volumes=(), **keys):
        metadata = {"name": "web", "namespace": "default", "uid": "u1", "annotations": stork(**keys)}
        manifest = {"metadata": metadata, "spec": {"volumes": [*mounts(*claims), *volumes]}}
        return Cycle(to_pod(manifest, READ_PREFIXES), manifest, subject_of(manifest), self.cluster)

    def filter(self, cycle):
        """The nodes that are kept, and the reason for each of the others."""
        with self.cluster.lock:
            kept, refusals = self.engine.filter(cycle, list(self.cluster.nodes))
        return list(kept), {node: refusal.reason for node, refusal in refusals.items()}

    def kept(self, *claims, **keys):
        return self.filter(self.cycle(*claims, **keys))[0]

    def reasons(self, *claims, **keys):
        return set(self.filter(self.cycle(*claims, **keys))[1].values())

    def points(self, *claims, most=100, **keys):
        """Of the nodes that are kept."""
        cycle = self.cycle(*claims, **keys)
        kept = self.filter(cycle)[0]
        with self.cluster.lock:
            return {node: round(share * most, 6) for node, share in self.engine.score(cycle, kept).items()}

    def await_lookup(self, *claims):
        wait_for("the look-up", lambda: not any("being looked up" in reason for reason in self.reasons(*claims)))

    def up(self, source):
        return self.context.metrics.get_sample_value("cachelet_scheduler_storage_source_up", {"source": source})

    def failed_lookups(self, source):
        name = "cachelet_scheduler_storage_failed_lookups_total"
        return self.context.metrics.get_sample_value(name, {"source": source})
