"""The pods that Kubernetes objects would run, if all of them came to one node."""

import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from cachelet.errors import InputError
from cachelet.pod import Pod, is_safe_uid
from cachelet.policy.document import quote
from cachelet.policy.fields import Field
from cachelet.tools.plan.manifests import Manifest, Progress, no_progress
from cachelet.tools.plan.objects import Identity, Object, missing_target, optional, pod_of, read_object
from cachelet.tools.plan.templates import Reference, Template
from cachelet.tools.plan.warning import InputWarning, passing_over

MAX_PODS = 5000
REPLICA_MARK = "#"  # A real pod's name cannot contain it.

_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


def pods_of(
    manifests: Sequence[Manifest],
    namespace: str,
    max_replicas: int | None,
    warnings: list[InputWarning],
    progress: Progress = no_progress,
) -> list[Pod]:
    """Keeps the order of the input. An object's first pod has its name, and the others are `NAME#2` and so on."""
    reader = _PodReader(manifests, namespace, warnings)
    pods: list[Pod] = []
    idle: list[tuple[Object, Pod]] = []
    copies: Counter[str] = Counter()
    uids: set[str] = set()
    for number, each in enumerate(reader.objects):
        progress("Reading pod templates", number, len(reader.objects))
        for pod, count in reader.pods(each):
            count = min(count, max_replicas or count)
            if len(pods) + count > MAX_PODS:
                problem = f"that makes more than {MAX_PODS} pods; say how many share a node with --max-replicas"
                raise InputError(f"{each.manifest.origin}: {problem}")
            if not count:
                idle.append((each, pod))
            for _ in range(count):
                copies[key := pod.key] += 1
                name = pod.name if copies[key] == 1 else f"{pod.name}{REPLICA_MARK}{copies[key]}"
                is_own = is_safe_uid(pod.uid) and pod.uid not in uids
                uids.add(uid := pod.uid if is_own else generated_uid(f"{pod.namespace}/{name}"))
                pods.append(replace(pod, uid=uid, name=name))
    warnings += _unplanned(idle, pods)
    if manifests and not pods:
        warnings.append(InputWarning("", "NoPods", "the manifests run no pods", ""))
    return pods


def generated_uid(key: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, key))


def _unplanned(idle: Sequence[tuple[Object, Pod]], pods: Iterable[Pod]) -> Iterator[InputWarning]:
    """Names the templates that make no pod, unless a planned pod asks for the same, as those of an owner do."""
    planned = {(pod.namespace, frozenset(pod.annotations.items())) for pod in pods} if idle else set()
    for each, pod in idle:
        if pod.annotations and (pod.namespace, frozenset(pod.annotations.items())) not in planned:
            subject = f"the {each.identity.kind} {quote(pod.name)}"
            message = f"{min(pod.annotations)} of {subject} is not planned, as no running pod would have it"
            yield InputWarning(each.manifest.origin, "NoPods", message, "`cachelet check` judges it")


class _PodReader:
    """Knows what the objects of one input say about each other."""

    def __init__(self, manifests: Sequence[Manifest], namespace: str, warnings: list[InputWarning]) -> None:
        self.objects: list[Object] = []
        self._warnings = warnings
        self._priorities = {"": 0, **_SYSTEM_PRIORITIES}
        self._by_identity: dict[Identity, Object] = {}
        self._replaced: set[Identity] = set()  # Other objects of the input stand for the pods of these.
        for manifest in manifests:
            with passing_over(manifest.origin, manifest.in_folder, warnings):
                if manifest.kind == "PriorityClass":
                    self._add_priority(manifest.root)
                if (each := read_object(manifest, namespace, warnings)).templates:
                    self._add(each)

    def _add_priority(self, root: Field) -> None:
        self._priorities[root["metadata"]["name"].text()] = root["value"].integer()
        if root["globalDefault"] and root["globalDefault"].boolean():
            self._priorities[""] = root["value"].integer()

    def _add(self, each: Object) -> None:
        manifest, identity, metadata = each.manifest, each.identity, each.manifest.root["metadata"]
        if metadata["name"] and (first := self._by_identity.setdefault(identity, each)) is not each:
            problem = f"the {identity.kind} {quote(identity.name)} is also in {first.manifest.origin}"
            if not (manifest.in_folder and first.manifest.in_folder):
                raise InputError(f"{problem}; leave one out")
            # A repository often has one object in several versions, of which only one is applied.
            if manifest.root.value == first.manifest.root.value:
                return
            self._warnings.append(InputWarning(manifest.origin, "Duplicate", problem, "both are planned"))
        self.objects.append(each)
        # `kubectl get all` lists a Deployment, its ReplicaSet and their pods, which are the same pods.
        for owner in metadata["ownerReferences"].items():
            if (kind := owner["kind"].text()) != "Pod":
                self._replaced.add(Identity(kind, identity.namespace, owner["name"].text()))
        for found in each.templates.values():
            if isinstance(found, Reference) and _takes_over(found):
                self._replaced.add(target_of(each, found))

    def pods(self, each: Object) -> Iterator[tuple[Pod, int]]:
        """A pod for each of the object's templates, and its number of replicas."""
        for name, found in each.templates.items():
            source, template = (each, found) if isinstance(found, Template) else _follow(each, found, self._by_identity)
            if template is None:
                assert isinstance(found, Reference)
                self._warnings.append(missing_target(each, found))
                continue
            with passing_over(source.manifest.origin, source.manifest.in_folder, self._warnings):
                is_pod = each.identity.kind == "Pod"
                finished = is_pod and template.pod["status"]["phase"].value in ("Succeeded", "Failed")
                count = 0 if finished or each.identity in self._replaced else found.pods
                pod = pod_of(each.identity, name, template.pod, self._priority(template.pod["spec"]) if count else 0)
                yield pod, count

    def _priority(self, spec: Field) -> int:
        if spec["priority"]:
            return spec["priority"].integer()
        name = optional(spec["priorityClassName"])
        if name not in self._priorities:
            self._priorities[name] = 0
            message = f"the PriorityClass {quote(name)} is not among the manifests, and counts as 0"
            self._warnings.append(InputWarning("", "UnknownPriority", message, ""))
        return self._priorities[name]


def target_of(each: Object, reference: Reference) -> Identity:
    return Identity(reference.kind, each.identity.namespace, reference.field["name"].text())


def _takes_over(reference: Reference) -> bool:
    """Whether the target has no pods of its own. An Argo Rollout scales its Deployment down only if it is told to."""
    return reference.kind == "PodTemplate" or reference.field["scaleDown"].value in ("onsuccess", "progressively")


def _follow(each: Object, reference: Reference, objects: Mapping[Identity, Object]) -> tuple[Object, Template | None]:
    target = objects.get(target_of(each, reference), each)
    templates = (found for found in target.templates.values() if isinstance(found, Template) and target is not each)
    return target, next(templates, None)
