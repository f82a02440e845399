"""Where an object keeps its pod templates, and how many pods each one makes."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from cachelet.errors import InputError
from cachelet.policy import limits
from cachelet.policy.document import Value, nearest, quote
from cachelet.policy.fields import Field

_CONTROLLERS = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "DaemonSet", "Job", "CronJob")
KINDS = {kind.lower(): kind for kind in ("Pod", "PodTemplate", "PriorityClass", *_CONTROLLERS)}
_REFERENCES = {"workloadRef": "Deployment", "podTemplateRef": "PodTemplate"}  # with the kind that each implies
_RESERVATIONS = ("CacheReservation", "Reservation")  # Their template describes room, and starts no pod.
_NO_TEMPLATES = ("status", "metadata", "openAPIV3Schema")


class Template(NamedTuple):
    pod: Field  # It has `metadata` and `spec`.
    pods: int
    role: tuple[str, ...] = ()  # the keys and names that lead to it in a custom kind


class Reference(NamedTuple):
    """Stands for the template of another object."""

    field: Field
    kind: str
    pods: int
    role: tuple[str, ...] = ()


def templates_of(kind: str, root: Field) -> list[Template | Reference]:
    api = root["apiVersion"].value
    is_custom = isinstance(api, str) and "." in api  # Volcano's Job, for one, is not like that of Kubernetes.
    if kind in ("Pod", "PodTemplate") and not is_custom:
        return [Template(root if kind == "Pod" else root["template"], 1)]
    if kind in _CONTROLLERS and not is_custom:
        spec = root["spec"]["jobTemplate"]["spec"] if kind == "CronJob" else root["spec"]
        if not (template := spec["template"]):
            raise template.error("is required")
        return [Template(template, _replicas(spec))]
    # In these API groups nothing else has containers, so the kind is mistyped.
    if (api == "v1" and _at(root.value, "spec", "containers")) or (api in ("apps/v1", "batch/v1") and root["spec"]):
        raise root["kind"].error(f"{quote(kind)} is unknown; {nearest(kind, KINDS.values())}")
    if kind in _RESERVATIONS and isinstance(_at(root.value, "spec", "template"), dict):
        return [Template(root["spec"]["template"], 0)]
    return list(_search(root, 1, ()))


def _search(field: Field, pods: int, role: tuple[str, ...]) -> Iterator[Template | Reference]:
    """The counts on the way multiply, as in a JobSet with several Jobs of several pods."""
    value = field.value
    if isinstance(value, list):
        for number, item in enumerate(field.items(), 1):
            names = (_at(item.value, *keys) for keys in (("name",), ("groupName",), ("metadata", "name")))
            name = next((name for name in names if isinstance(name, str)), str(number))
            yield from _search(item, pods, (*role[:-1], name))
    elif isinstance(value, dict):
        if _is_template(value, role[-1] if role else ""):
            yield Template(field, pods, role)
            return
        for key, below in value.items():
            if key in _NO_TEMPLATES or not isinstance(below, dict | list):
                continue
            if key in _REFERENCES and isinstance(_at(below, "name"), str):
                kind = str(_at(below, "kind") or _REFERENCES[key])
                yield Reference(field[key], kind, pods * _multiplier(field, key), role)
            elif found := list(_search(field[key], 1, (*role, key))):
                factor = pods * _multiplier(field, key)
                yield from (each._replace(pods=each.pods * factor) for each in found)


def _is_template(value: dict[str, Value], key: str) -> bool:
    """A policy's pattern may have containers too, so the place, the kind or our annotations must agree."""
    if not isinstance(_at(value, "spec", "containers"), list):
        return False
    own = _at(value, "metadata", "annotations")
    has_ours = isinstance(own, dict) and any(name.startswith(limits.BUILTIN_READS) for name in own)
    return "template" in key.lower() or "pod" in key.lower() or value.get("kind") == "Pod" or has_ours


def _multiplier(parent: Field, key: str) -> int:
    if parent.path == "spec" and key in ("template", "workloadRef"):
        return _replicas(parent)
    with suppress(InputError):  # Deeper in a custom kind these keys may mean something else.
        if key == "workerTemplate" and parent["size"]:  # A LeaderWorkerSet's size counts the leader.
            return max(0, _count(parent["size"]) - bool(parent["leaderTemplate"]))
        return _replicas(parent) * _count(parent["count"])
    return 1


def _replicas(spec: Field) -> int:
    if replicas := spec["replicas"]:
        return _count(replicas)
    return min(_count(spec["parallelism"]), _count(spec["completions"] or spec["parallelism"]))


def _count(field: Field) -> int:
    if (count := field.integer() if field else 1) < 0:
        raise field.expected("0 or more")
    return count


def _at(value: Value, *keys: str) -> Value:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
