"""The pods that Kubernetes objects would run, if all of them came to one node."""

import math
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from cachelet.errors import InputError
from cachelet.pod import Container, ContainerKind, Pod, is_safe_uid
from cachelet.policy import annotations, config, limits
from cachelet.policy.document import nearest, quote
from cachelet.policy.fields import Field
from cachelet.tools.plan.manifests import Manifest, errors_from
from cachelet.tools.plan.qos import dedicated_cpus, qos_of

MAX_PODS = 5000
REPLICA_MARK = "#"  # A real pod's name cannot contain it.

_CONTROLLERS = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "DaemonSet", "Job", "CronJob")
_KINDS = {kind.lower(): kind for kind in ("Pod", "PodTemplate", "PriorityClass", *_CONTROLLERS)}
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


def pods_of(objects: Sequence[Manifest], namespace: str, max_replicas: int | None, warnings: list[str]) -> list[Pod]:
    """Keeps the order of the input. An object's first pod has its name, and the others are `NAME#2` and so on."""
    objects = [each._replace(kind=_KINDS.get(each.kind.lower(), each.kind)) for each in objects]
    reader = _PodReader(objects, namespace, warnings)
    pods: list[Pod] = []
    copies: Counter[str] = Counter()
    uids: set[str] = set()
    for each in objects:
        with errors_from(each.origin):
            pod, count = reader.read(each) or (None, 0)
            count = min(count, max_replicas or count)
            if len(pods) + count > MAX_PODS:
                raise InputError(f"that makes more than {MAX_PODS} pods; say how many share a node with --max-replicas")
        for _ in range(count):
            assert pod
            copies[pod.key] += 1
            name = pod.name if copies[pod.key] == 1 else f"{pod.name}{REPLICA_MARK}{copies[pod.key]}"
            generated_uid = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{pod.namespace}/{name}"))
            uids.add(uid := pod.uid if is_safe_uid(pod.uid) and pod.uid not in uids else generated_uid)
            pods.append(replace(pod, uid=uid, name=name))
    if objects and not pods:
        warnings.append("the manifests run no pods")
    return pods


def pod_alone(each: Manifest, namespace: str, warnings: list[str]) -> tuple[Pod, Field] | None:
    """The object's pod and its template's metadata, also if it has no replicas now or owns other objects."""
    each = each._replace(kind=_KINDS.get(each.kind.lower(), each.kind))
    template, found = _template(each), _PodReader([], namespace, warnings, with_priority=False).read(each)
    if template is None or found is None:
        return None
    return replace(found[0], uid=str(uuid.uuid5(uuid.NAMESPACE_URL, found[0].key))), template[0]["metadata"]


class _PodReader:
    def __init__(
        self, objects: Sequence[Manifest], namespace: str, warnings: list[str], with_priority: bool = True
    ) -> None:
        self._namespace, self._warnings, self._with_priority = namespace, warnings, with_priority
        self._priorities = {"": 0, **_SYSTEM_PRIORITIES}
        self._owners: set[tuple[str, str, str]] = set()
        self._seen: dict[tuple[str, str, str], str] = {}
        for each in objects:
            with errors_from(each.origin):
                self._collect_priorities_and_owners(each)

    def _collect_priorities_and_owners(self, each: Manifest) -> None:
        root, metadata = each.root, each.root["metadata"]
        if each.kind == "PriorityClass":
            self._priorities[metadata["name"].text()] = root["value"].integer()
            if root["globalDefault"] and root["globalDefault"].boolean():
                self._priorities[""] = root["value"].integer()
        elif each.kind in ("Pod", *_CONTROLLERS):
            for owner in metadata["ownerReferences"].items():
                self._owners.add((owner["kind"].text(), self._namespace_of(metadata), owner["name"].text()))

    def _namespace_of(self, metadata: Field) -> str:
        return _optional(metadata["namespace"]) or self._namespace

    def read(self, each: Manifest) -> tuple[Pod, int] | None:
        """Returns the object's pod and its number of replicas, or None if it adds no pod."""
        root, metadata = each.root, each.root["metadata"]
        if (found := _template(each)) is None:
            return None
        template, count = found
        name = _optional(metadata["name"]) or _optional(metadata["generateName"]).removesuffix("-")
        if not name:
            raise metadata["name"].error("is required")
        identity = (each.kind, self._namespace_of(metadata), name)
        if metadata["name"] and self._seen.setdefault(identity, each.origin) != each.origin:
            raise InputError(f"the {each.kind} {quote(name)} is also in {self._seen[identity]}; leave one out")
        # `kubectl get all` lists a Deployment, its ReplicaSet and their pods, which are the same pods.
        if identity in self._owners or (
            each.kind == "Pod" and root["status"]["phase"].value in ("Succeeded", "Failed")
        ):
            return None
        own = _texts(template["metadata"]["annotations"])
        if misplaced := sorted(_texts(metadata["annotations"]).keys() - own.keys()):
            self._warnings.append(
                f"{each.origin}: {misplaced[0]} is on the {each.kind} {quote(name)} and does not reach its pods; "
                f"move it to {template['metadata']['annotations'].path}"
            )
        pod = Pod(
            uid=_optional(metadata["uid"]) if each.kind == "Pod" else "",
            namespace=identity[1],
            name=name,
            labels=_texts(template["metadata"]["labels"]),
            annotations=own,
            qos=(qos := qos_of(template["spec"])),
            containers=tuple(_containers(template["spec"], qos)),
            priority=self._priority(template["spec"]) if self._with_priority else 0,
            created=_creation_time(metadata["creationTimestamp"]) if each.kind == "Pod" else math.inf,
        )
        if misplaced := sorted(annotations.relevant(pod.labels).keys() - own.keys()):
            self._warnings.append(f"{each.origin}: {misplaced[0]} is a label of {quote(name)}; make it an annotation")
        return limits.enforce(pod), count

    def _priority(self, spec: Field) -> int:
        if spec["priority"]:
            return spec["priority"].integer()
        name = _optional(spec["priorityClassName"])
        if name not in self._priorities:
            self._priorities[name] = 0
            self._warnings.append(f"the PriorityClass {quote(name)} is not among the manifests, and counts as 0")
        return self._priorities[name]


def _template(each: Manifest) -> tuple[Field, int] | None:
    """Returns the pod template and the number of pods, or None. A custom kind counts if it has a pod template."""
    kind, root = each.kind, each.root
    if kind == config.KIND:
        raise InputError("this is the agent's config; give it with --config")
    if kind in ("Pod", "PodTemplate"):
        return (root if kind == "Pod" else root["template"]), 1
    spec = root["spec"]["jobTemplate"]["spec"] if kind == "CronJob" else root["spec"]
    if kind not in _CONTROLLERS:
        api = root["apiVersion"].value
        # In these API groups nothing else has containers, so the kind is mistyped.
        if (api == "v1" and _has(spec.value, "containers")) or (api in ("apps/v1", "batch/v1") and spec):
            raise root["kind"].error(f"{quote(kind)} is unknown; {nearest(kind, _KINDS.values())}")
        if not _has(spec.value, "template", "spec", "containers"):
            return None
    if not spec["template"]:
        raise spec["template"].error("is required")
    keys = ("parallelism", "completions") if kind in ("Job", "CronJob") else ("replicas",)
    counts = [_count(spec[keys[0]]), *(_count(spec[key]) for key in keys[1:] if spec[key])]
    return spec["template"], min(counts)


def _containers(spec: Field, qos: str) -> Iterator[Container]:
    for each in spec["initContainers"].items():
        kind = ContainerKind.SIDECAR if each["restartPolicy"].value == "Always" else ContainerKind.INIT
        yield Container(_optional(each["name"]), kind=kind, dedicated_cpus=dedicated_cpus(each, qos))
    for each in spec["containers"].items():
        yield Container(_optional(each["name"]), kind=ContainerKind.APP, dedicated_cpus=dedicated_cpus(each, qos))


def _creation_time(field: Field) -> float:
    """A pod without a creation time does not exist yet, so it counts as younger than every running pod."""
    try:
        return datetime.fromisoformat(field.text()).timestamp() if field else math.inf
    except (ValueError, OverflowError):
        raise field.expected("a time, such as 2025-01-31T12:00:00Z") from None


def _count(field: Field) -> int:
    if field and field.integer() < 0:
        raise field.expected("0 or more")
    return field.integer() if field else 1


def _has(value: object, *keys: str) -> bool:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value is not None


def _optional(field: Field) -> str:
    return field.text() if field else ""


def _texts(entries: Field) -> dict[str, str]:
    """Returns the labels or annotations that the agent reads, as it would receive them."""
    found = {}
    for key, entry in entries.entries().items():
        if key.startswith(limits.BUILTIN_READS):
            if entry and not isinstance(entry.value, str):
                raise entry.expected("text; put the value in quotes")
            found[key] = str(entry.value or "")
    return found
