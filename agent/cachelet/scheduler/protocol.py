"""kube-scheduler's extender protocol: bytes to requests, and answers to JSON. No I/O."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from cachelet.errors import InputError
from cachelet.kube.api import Json
from cachelet.kube.events import Subject, cut
from cachelet.kube.pods import to_pod
from cachelet.pod import Pod
from cachelet.scheduler.plugin import Refusal

T = TypeVar("T")

MARK = "cachelet: "
"""Starts every reason of ours, and so tells in a pod's condition who kept it Pending."""

_MAX_REASON = 400
_MAX_SCORE = 10
_NOUNS: Mapping[type, str] = {dict: "an object", list: "a list", str: "a string", int: "a whole number"}


class Encoded(str):
    """A reply that is JSON already."""


class Candidates(NamedTuple):
    """The request of `filter` and of `prioritize`."""

    pod: Pod
    manifest: Json
    nodes: Sequence[str]
    objects: Sequence[Json] | None  # the Nodes themselves, from a scheduler without `nodeCacheCapable`


class Binding(NamedTuple):
    subject: Subject
    node: str


class Preemption(NamedTuple):
    pod: Pod
    manifest: Json
    victims: Mapping[str, Json]  # by node, in the form of the reply


def _body(data: bytes) -> Json:
    try:
        found = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the request is not JSON: {cut(str(error), 200)}") from error
    # Go matches keys in any letter case, and other schedulers rely on that.
    return {key.lower(): value for key, value in _expect(found, dict, "the request").items()}


def _expect(value: object, kind: type[T], where: str) -> T:
    if type(value) is not kind:
        raise InputError(f"{where}: expected {_NOUNS[kind]}")
    return value


def _optional(value: object, kind: type[T], where: str) -> T:
    return kind() if value is None else _expect(value, kind, where)


def _name(value: object, where: str) -> str:
    name = _expect(value, str, where)
    if not 0 < len(name) <= 253 or not name.isprintable() or name in (".", ".."):
        raise InputError(f"{where}: expected a name")
    return name


def _pod(value: object) -> tuple[Pod, Json]:
    manifest = _expect(value, dict, "Pod")
    metadata = _expect(manifest.get("metadata"), dict, "Pod.metadata")
    for key in ("name", "namespace", "uid"):
        _name(metadata.get(key), f"Pod.metadata.{key}")
    for key in ("labels", "annotations"):
        for text in _optional(metadata.get(key), dict, f"Pod.metadata.{key}").values():
            _expect(text, str, f"each value of Pod.metadata.{key}")
    for owner in _optional(metadata.get("ownerReferences"), list, "Pod.metadata.ownerReferences"):
        _expect(owner, dict, "each of Pod.metadata.ownerReferences")
    spec = manifest["spec"] = _optional(manifest.get("spec"), dict, "Pod.spec")
    spec["priority"] = _optional(spec.get("priority"), int, "Pod.spec.priority")
    for volume in _optional(spec.get("volumes"), list, "Pod.spec.volumes"):
        _name(_expect(volume, dict, "each of Pod.spec.volumes").get("name"), "a volume's name")
        if claim := _optional(volume.get("persistentVolumeClaim"), dict, "a volume's persistentVolumeClaim"):
            _expect(claim.get("claimName"), str, "a volume's claimName")
    _optional(_optional(manifest.get("status"), dict, "Pod.status").get("qosClass"), str, "Pod.status.qosClass")
    try:
        return to_pod(manifest), manifest
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"Pod: cannot be read: {cut(str(error), 200)}") from error


def read_candidates(data: bytes) -> Candidates:
    body = _body(data)
    pod, manifest = _pod(body.get("pod"))
    if body.get("nodenames") is not None:
        names = _expect(body["nodenames"], list, "NodeNames")
        if not set(map(type, names)) <= {str}:
            raise InputError("NodeNames: expected a list of strings")
        return Candidates(pod, manifest, names, None)
    if body.get("nodes") is None:
        raise InputError("the request has neither NodeNames nor Nodes")
    objects = _optional(_expect(body["nodes"], dict, "Nodes").get("items"), list, "Nodes.items")
    heads = (_expect(_expect(node, dict, "Nodes.items").get("metadata"), dict, "a Node's metadata") for node in objects)
    return Candidates(pod, manifest, [_name(head.get("name"), "a Node's name") for head in heads], objects)


def read_binding(data: bytes) -> Binding:
    body = _body(data)
    name, uid, namespace, node = (_name(body.get(k.lower()), k) for k in ("PodName", "PodUID", "PodNamespace", "Node"))
    return Binding(Subject("v1", "Pod", name, uid, namespace), node)


def read_preemption(data: bytes) -> Preemption:
    body = _body(data)
    pod, manifest = _pod(body.get("pod"))
    where = "NodeNameToVictims" if body.get("nodenametometavictims") is None else "NodeNameToMetaVictims"
    victims = {}
    for node, entry in _optional(body.get(where.lower()), dict, where).items():
        pods = _optional(_expect(entry, dict, where).get("Pods"), list, f"{where}.Pods")
        victims[node] = {
            "Pods": [{"UID": _victim(_expect(each, dict, f"{where}.Pods"))} for each in pods],
            "NumPDBViolations": _optional(entry.get("NumPDBViolations"), int, f"{where}.NumPDBViolations"),
        }
    return Preemption(pod, manifest, victims)


def _victim(found: Json) -> str:
    metadata = _optional(found.get("metadata"), dict, "a victim's metadata")
    return _name(found.get("UID", metadata.get("uid")), "a victim's uid")


def filter_reply(request: Candidates, left: Sequence[str], refusals: Mapping[str, Refusal]) -> Json:
    distinct = set(refusals.values())
    reply: dict[str, Any] = {"Nodes": None, "NodeNames": None, "Error": ""}
    for key, resolvable in (("FailedNodes", True), ("FailedAndUnresolvableNodes", False)):
        texts = {refusal: spell(refusal.reason) for refusal in distinct if refusal.resolvable == resolvable}
        reply[key] = {node: text for node, refusal in refusals.items() if (text := texts.get(refusal))} if texts else {}
    if request.objects is None:
        return reply | {"NodeNames": left}
    return reply | {"Nodes": {"items": [node for node in request.objects if node["metadata"]["name"] not in refusals]}}


def priority_reply(nodes: Sequence[str], means: Mapping[str, float]) -> Encoded:
    """Nodes of one mean are written in one go, as an object for each would cost more than all the scoring."""
    alike: dict[float, list[str]] = defaultdict(list)
    for node in nodes:
        alike[means.get(node, 0.0)].append(node)
    runs = []
    for mean, names in alike.items():
        head, tail = '{"Host":', f',"Score":{int(_MAX_SCORE * mean + 1e-9)}}}'  # one float voids the reply
        runs.append(head + json.dumps(names, separators=(f"{tail},{head}", ":"))[1:-1] + tail)
    return Encoded(f"[{','.join(runs)}]")


def encode(reply: object) -> bytes:
    text = reply if isinstance(reply, Encoded) else json.dumps(reply, separators=(",", ":"), check_circular=False)
    return text.encode()


def spell(reason: str) -> str:
    """kube-scheduler passes a reason through a format string."""
    return MARK + cut(reason.replace("%", " percent"), _MAX_REASON)
