"""Finds a claim's replicas in the caches of all sources. A scheduler has one catalog."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from prometheus_client import Counter
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from cachelet.scheduler.context import Context
from cachelet.scheduler.storage.annotated import Annotated
from cachelet.scheduler.storage.claims import Claims
from cachelet.scheduler.storage.longhorn import Longhorn
from cachelet.scheduler.storage.openstorage import OpenStorage
from cachelet.scheduler.storage.portworx import Portworx
from cachelet.scheduler.storage.settings import Settings
from cachelet.scheduler.storage.source import PersistentVolume, Source, State
from cachelet.scheduler.storage.volume import FailedLookup, Keys, Status, Volume

_MAX_AWAITED = 100_000


@dataclass
class ClaimLookup:
    """What is known of one pod's claims. A claim that no source knows appears only in `read`."""

    volumes: list[Volume] = field(default_factory=list)
    unbound: dict[str, Mapping[str, Status]] = field(default_factory=dict)  # by source: the nodes of volumes to come
    failures: list[FailedLookup] = field(default_factory=list)
    unschedulable: list[str] = field(default_factory=list)  # why no node will do for now
    read: set[str] = field(default_factory=set)  # the names of all that this depends on


class Catalog(Collector):
    """`look_up` and `await_change` need the cluster's lock."""

    def __init__(self, context: Context) -> None:
        self._settings = Settings()
        self._context = context
        self._claims = Claims(context, self._changed, self._volume_changed)
        self._sources: Sequence[Source] = ()  # The first that knows a volume answers for it.
        self._awaited: set[str] = set()
        self.failed_lookups = Counter(
            "cachelet_scheduler_storage_failed_lookups",
            "Times that a pod was filtered without knowing where the replicas of one of its volumes are.",
            ["source"],
            registry=context.metrics,
        )
        context.metrics.register(self)
        context.readiness.append(self._claims.missing)

    def configure(self, settings: Settings) -> bool:
        """Call this before the start. Returns False if another `storage` plugin has given other settings."""
        if self._settings == Settings():
            self._settings = settings
        return settings in (Settings(), self._settings)

    def start(self) -> None:
        settings = self._settings
        sources: list[Source] = [Longhorn(self._context, self._changed, settings.longhorn_namespace)]
        if settings.portworx:
            sources.append(Portworx(OpenStorage(settings.portworx), settings.portworx_refresh, self._changed))
        self._sources = (*sources, Annotated(self._changed))
        for source in self._sources:
            source.start()
        self._claims.start()

    def stop(self) -> None:
        self._claims.stop()
        for source in self._sources:
            source.stop()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        up = GaugeMetricFamily(
            "cachelet_scheduler_storage_source_up",
            "1 while a source of replica locations works, 0 while it fails. Absent if it is not installed.",
            labels=["source"],
        )
        for health in (self._claims.health, *(source.health for source in self._sources)):
            if (state := health.state) in (State.UP, State.FAILING):
                up.add_metric([health.source], state is State.UP)
        yield up

    def look_up(self, namespace: str, claims: Iterable[str]) -> ClaimLookup:
        lookup = ClaimLookup(read={self._claims.health.source})
        for name in claims:
            self._look_up_claim(f"{namespace}/{name}", name, lookup)
        return lookup

    def await_change(self, lookup: ClaimLookup) -> None:
        """Have the Pending pods looked at again when any of this changes. Other changes cannot help them."""
        if len(self._awaited) > _MAX_AWAITED:  # Most are of deleted pods. The other pods will ask again.
            self._awaited.clear()
            self._context.reconsider()
        self._awaited |= lookup.read

    def _changed(self, name: str) -> None:
        with self._context.cluster.lock:
            if name in self._awaited:
                self._awaited.remove(name)
                self._context.reconsider()

    def _volume_changed(self, before: PersistentVolume | None, after: PersistentVolume | None) -> None:
        for source in self._sources:
            source.volume_changed(before, after)

    def _look_up_claim(self, key: str, name: str, lookup: ClaimLookup) -> None:
        known, keys = self._claims, dict[str, str]()
        lookup.read.add(key)
        if (claim := known.claims.items.get(key)) is None:
            reason = f"claim {name} does not exist"
        elif claim.restoring:
            lookup.unschedulable.append(f"claim {name} is being restored from a snapshot")
            return None
        else:
            volume = known.volumes.items.get(claim.volume)
            class_name = claim.storage_class or (volume.storage_class if volume else "")
            storage_class = known.classes.items.get(class_name)
            class_keys = storage_class.keys if storage_class else {}
            lookup.read |= {claim.volume, class_name}
            if volume:
                return self._look_up_volume(name, volume, class_keys, claim.keys, lookup)
            if not claim.volume and storage_class and storage_class.waits_for_pod:
                return self._look_up_driver(name, storage_class.driver, lookup)
            keys = {**class_keys, **claim.keys} if claim.volume else {}
            reason = f"the volume of claim {name} does not exist" if claim.volume else f"claim {name} is not bound"
        if known.health.state is State.FAILING:  # The cache may be behind, and kube-scheduler checks these too.
            lookup.failures.append(FailedLookup(name, known.health.source, keys))
        else:
            lookup.unschedulable.append(reason)
        return None

    def _look_up_driver(self, claim: str, driver: str, lookup: ClaimLookup) -> None:
        """The volume will be made for the pod's node, so the storage must run there.

        A source that knows no node at all, as when it watches the wrong namespace, rules out none.
        """
        for source in self._sources:
            if answer := source.locate_unbound(driver):
                (state, location), name = answer, source.health.source
                lookup.read.add(name)
                if state is State.LOADING:
                    lookup.unschedulable.append(f"the nodes for claim {claim} are being looked up (source {name})")
                elif state is State.UP and location and location.statuses:
                    lookup.unbound[name] = location.statuses

    def _look_up_volume(
        self, claim: str, volume: PersistentVolume, class_keys: Keys, claim_keys: Keys, lookup: ClaimLookup
    ) -> None:
        for source in self._sources:
            if (answer := source.locate(volume)) is None:
                continue
            (state, location), name = answer, source.health.source
            lookup.read |= {name, volume.handle}
            keys = {**class_keys, **(location.keys if location else {}), **claim_keys}
            if state is State.LOADING:
                lookup.unschedulable.append(f"the replicas of claim {claim} are being looked up (source {name})")
            elif state is State.UP and location:
                lookup.volumes.append(Volume(claim, name, keys, location))
            else:
                lookup.failures.append(FailedLookup(claim, name, keys, location.shared_service if location else None))
            return
