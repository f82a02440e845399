"""Kubernetes' own side of storage: which claims a pod has, and the volume and class behind each."""

from collections.abc import Callable
from typing import NamedTuple

from cachelet.kube.api import Json, path_of
from cachelet.policy.annotations import PREFIX
from cachelet.scheduler.context import Context
from cachelet.scheduler.storage.informer import Informer, combined_state
from cachelet.scheduler.storage.portworx import DRIVER as PORTWORX_DRIVER
from cachelet.scheduler.storage.source import Changed, Health, PersistentVolume, State
from cachelet.scheduler.storage.volume import RESTORING, Keys, volume_keys

_IN_TREE_PORTWORX = "kubernetes.io/portworx-volume"
_MAX_TEXT = 254  # Tenants write claims. A text this long is neither a name nor a boolean, so a cut changes nothing.


class Claim(NamedTuple):
    volume: str  # empty until it is bound
    storage_class: str
    keys: Keys
    restoring: bool


class StorageClass(NamedTuple):
    driver: str
    waits_for_pod: bool
    keys: Keys


def claims_of(pod: Json) -> list[str]:
    """Their names, once each."""
    names = []
    for volume in (pod.get("spec") or {}).get("volumes") or ():
        if claim := volume.get("persistentVolumeClaim"):
            names.append(claim["claimName"])
        elif volume.get("ephemeral") is not None:
            names.append(f"{pod['metadata']['name']}-{volume['name']}")
    return list(dict.fromkeys(names))


def _read_claim(found: Json) -> tuple[str, Claim]:
    metadata, spec = found["metadata"], found["spec"]
    annotations = metadata.get("annotations") or {}
    # kube-scheduler goes by the annotation, which is written before the phase.
    bound = "pv.kubernetes.io/bind-completed" in annotations or (found.get("status") or {}).get("phase") == "Bound"
    storage_class = annotations.get("volume.beta.kubernetes.io/storage-class") or spec.get("storageClassName") or ""
    volume = spec.get("volumeName", "") if bound else ""
    keys = {key: value[:_MAX_TEXT] for key, value in volume_keys(annotations).items()}
    claim = Claim(volume[:_MAX_TEXT], storage_class[:_MAX_TEXT], keys, annotations.get(RESTORING) == "true")
    return f"{metadata['namespace']}/{metadata['name']}", claim


def _read_volume(found: Json) -> tuple[str, PersistentVolume]:
    metadata, spec = found["metadata"], found["spec"]
    csi = spec.get("csi") or {}
    driver, handle = csi.get("driver", ""), csi.get("volumeHandle", "")
    if in_tree := spec.get("portworxVolume"):
        driver, handle = PORTWORX_DRIVER, in_tree["volumeID"]
    ours = {key: value for key, value in (metadata.get("annotations") or {}).items() if key.startswith(PREFIX)}
    return metadata["name"], PersistentVolume(metadata["name"], driver, handle, spec.get("storageClassName", ""), ours)


def _read_class(found: Json) -> tuple[str, StorageClass]:
    waits = found.get("volumeBindingMode") == "WaitForFirstConsumer"
    provisioner = found.get("provisioner", "")
    driver = PORTWORX_DRIVER if provisioner == _IN_TREE_PORTWORX else provisioner
    return found["metadata"]["name"], StorageClass(driver, waits, volume_keys(found.get("parameters")))


class Claims:
    def __init__(
        self,
        context: Context,
        changed: Changed,
        volume_changed: Callable[[PersistentVolume | None, PersistentVolume | None], None],
    ) -> None:
        def named(key: str, *_: object) -> None:
            changed(key)

        def on_volume(name: str, before: PersistentVolume | None, after: PersistentVolume | None) -> None:
            volume_changed(before, after)
            changed(name)

        self.health = Health("kubernetes", changed)
        self.claims = Informer(
            context, path_of("v1", "persistentvolumeclaims"), _read_claim, named, self._update_health
        )
        self.volumes = Informer(
            context, path_of("v1", "persistentvolumes"), _read_volume, on_volume, self._update_health
        )
        self.classes = Informer(
            context, path_of("storage.k8s.io/v1", "storageclasses"), _read_class, named, self._update_health
        )
        self._informers = (self.claims, self.volumes, self.classes)

    def start(self) -> None:
        for informer in self._informers:
            informer.start()

    def stop(self) -> None:
        for informer in self._informers:
            informer.stop()

    def missing(self) -> list[str]:
        """Scheduling waits for the first lists, but not for one that has failed: most pods need none of them."""
        loading = any(informer.state in (State.OFF, State.LOADING) for informer in self._informers)
        return ["the claims, volumes and storage classes are not known yet"] if loading else []

    def _update_health(self) -> None:
        self.health.set(*combined_state(self._informers))
