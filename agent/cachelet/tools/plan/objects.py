"""One pod for each template of an object, and warnings about the keys that reach no pod."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from cachelet.errors import InputError
from cachelet.pod import Container, ContainerKind, Pod
from cachelet.policy import annotations, config, koordinator, limits
from cachelet.policy.document import quote
from cachelet.policy.fields import Field
from cachelet.tools.plan import keys
from cachelet.tools.plan.manifests import Manifest
from cachelet.tools.plan.qos import dedicated_cpus, qos_of
from cachelet.tools.plan.templates import Reference, Template, templates_of
from cachelet.tools.plan.warning import InputWarning

_UNREAD = "UnreadKey"


class Identity(NamedTuple):
    kind: str
    namespace: str
    name: str


class Object(NamedTuple):
    manifest: Manifest
    identity: Identity
    templates: dict[str, Template | Reference]  # by the name of their pods


def read_object(manifest: Manifest, namespace: str, warnings: list[InputWarning]) -> Object:
    """`namespace` is for an object that names none."""
    if manifest.kind == config.KIND:
        if not manifest.in_folder:
            raise InputError("this is the agent's config; give it with --config")
        warnings.append(
            InputWarning(manifest.origin, "UnreadFile", "this is the agent's config", "give it with --config")
        )
    found = templates_of(manifest.kind, manifest.root)
    warnings += _unread_keys(manifest, [each.pod["metadata"] for each in found if isinstance(each, Template)])
    if not found:
        return Object(manifest, Identity(manifest.kind, namespace, ""), {})
    metadata = manifest.root["metadata"]
    name = optional(metadata["name"]) or optional(metadata["generateName"]).removesuffix("-")
    if not name:
        raise metadata["name"].error("is required")
    identity = Identity(manifest.kind, optional(metadata["namespace"]) or namespace, name)
    return Object(manifest, identity, _by_name(name, found))


def _by_name(name: str, found: list[Template | Reference]) -> dict[str, Template | Reference]:
    """Several templates are told apart by the steps to them that they do not all share."""
    if len(found) == 1:
        return {name: found[0]}
    common = set.intersection(*(set(each.role) for each in found)) | {"spec", "template"}
    named: dict[str, Template | Reference] = {}
    for number, each in enumerate(found, 1):
        steps = (step.removesuffix("Template").removesuffix("Spec") for step in each.role if step not in common)
        own = "-".join((name, *steps)).lower()
        named[f"{own}-{number}" if own in named else own] = each
    return named


def missing_target(each: Object, reference: Reference) -> InputWarning:
    target = f"the {reference.kind} {quote(reference.field['name'].text())}"
    message = f"{_subject(each.manifest)} takes its pods from {target}, which is not among the manifests"
    return InputWarning(each.manifest.origin, "UnreadTemplate", message, "add it with -f", reference.field.path)


def pod_of(identity: Identity, name: str, template: Field, priority: int = 0) -> Pod:
    """Only a Pod has a uid of its own."""
    metadata, spec, is_pod = template["metadata"], template["spec"], identity.kind == "Pod"
    pod = Pod(
        uid=optional(metadata["uid"]) if is_pod else "",
        namespace=identity.namespace,
        name=name,
        labels=_texts(metadata["labels"]),
        annotations=_texts(metadata["annotations"]),
        qos=(qos := qos_of(spec)),
        containers=tuple(_containers(spec, qos)),
        priority=priority,
        created=_creation_time(metadata["creationTimestamp"]) if is_pod else math.inf,
    )
    return limits.enforce(pod)


def _unread_keys(manifest: Manifest, templates: list[Field]) -> Iterator[InputWarning]:
    """`templates` has the metadata of each pod template."""

    def warning(message: str, remedy: str, path: str) -> InputWarning:
        return InputWarning(manifest.origin, _UNREAD, message, remedy, path)

    read, reached = [], set()
    for metadata in templates:
        own, labels = metadata["annotations"], metadata["labels"]
        read += [own.value, labels.value]
        reached |= {*own.names(), *labels.names()}
        for key in own.names():
            if ours := keys.replacement(key):
                yield warning(
                    f"{key} of {_subject(manifest)} is not read",
                    f"to have cachelet apply it, use {ours}",
                    own[key].path,
                )
            elif key == koordinator.QOS_LABEL and not labels[key]:
                yield warning(f"{key} is an annotation of {_name(manifest)}", "make it a label", own[key].path)
        for key in labels.names():
            if _belongs_in_annotations(key, labels) and not own[key]:
                yield warning(f"{key} is a label of {_name(manifest)}", "make it an annotation", labels[key].path)
    if templates:
        for place in ("annotations", "labels"):
            if not (outer := manifest.root["metadata"][place]):
                continue
            read.append(outer.value)
            for key in sorted(key for key in outer.names() - reached if _is_for_pods(key, place))[:1]:
                goal = templates[0]["labels" if key == koordinator.QOS_LABEL else "annotations"].path
                message = f"{key} is on {_subject(manifest)} and does not reach its pods"
                yield warning(message, f"move it to {goal}", outer[key].path)
    for key, path in keys.stray_keys(manifest.root, read):
        message = (
            f"{key} of {_subject(manifest)} is not judged, as {path.removesuffix(f'.{key}')} is in no pod's metadata"
        )
        yield warning(message, "move it to a pod template, or give the pods that are made from it", path)


def _belongs_in_annotations(key: str, labels: Field) -> bool:
    if key.startswith(annotations.PREFIX):
        return bool(annotations.relevant({key: str(labels[key].value or "")}))
    return key != koordinator.QOS_LABEL and keys.is_request(key)


def _is_for_pods(key: str, place: str) -> bool:
    return keys.is_request(key) or (place == "annotations" and key.startswith(limits.BUILTIN_READS))


def _name(manifest: Manifest) -> str:
    metadata = manifest.root["metadata"]
    names = metadata.value if isinstance(metadata.value, dict) else {}
    return quote(str(names.get("name") or names.get("generateName") or ""))


def _subject(manifest: Manifest) -> str:
    return f"the {manifest.kind} {_name(manifest)}".removesuffix(" ''")


def _containers(spec: Field, qos: str) -> Iterator[Container]:
    for each in spec["initContainers"].items():
        kind = ContainerKind.SIDECAR if each["restartPolicy"].value == "Always" else ContainerKind.INIT
        yield Container(optional(each["name"]), kind=kind, dedicated_cpus=dedicated_cpus(each, qos))
    for each in spec["containers"].items():
        yield Container(optional(each["name"]), kind=ContainerKind.APP, dedicated_cpus=dedicated_cpus(each, qos))


def _creation_time(field: Field) -> float:
    """A pod without a creation time does not exist yet, so it counts as younger than every running pod."""
    try:
        return datetime.fromisoformat(field.text()).timestamp() if field else math.inf
    except (ValueError, OverflowError):
        raise field.expected("a time, such as 2025-01-31T12:00:00Z") from None


def optional(field: Field) -> str:
    return field.text() if field else ""


def _texts(entries: Field) -> dict[str, str]:
    """Returns the labels or annotations that the agent reads, as it would receive them."""
    found = {}
    for key in entries.names():
        if key.startswith(limits.BUILTIN_READS):
            if (entry := entries[key]) and not isinstance(entry.value, str):
                raise entry.expected("text; put the value in quotes")
            found[key] = str(entry.value or "")
    return found
