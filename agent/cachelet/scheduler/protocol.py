"""Between the extender's documents and the scheduler's own types. It does no I/O."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import msgspec

from cachelet.api import extender as api
from cachelet.errors import InputError
from cachelet.kube.api import Json
from cachelet.kube.events import Subject, cut
from cachelet.kube.pods import to_pod
from cachelet.pod import Pod
from cachelet.scheduler.records import bounded_manifest
from cachelet.scheduler.refusal import Refusal

M = TypeVar("M", bound=api.Message)

REASON_PREFIX = "cachelet: "
"""Starts every reason of ours, and so tells in a pod's condition who kept it Pending."""

_BYTES_PER_JSON_BYTE = 6
_MAX_REASON = 400
_MAX_SCORE = 10


class Candidates(NamedTuple):
    """The request of `filter` and of `prioritize`."""

    pod: Pod
    manifest: Json
    nodes: Sequence[str]
    objects: Sequence[Json] | None  # the Nodes themselves, from a scheduler without `nodeCacheCapable`


class Preemption(NamedTuple):
    pod: Pod
    manifest: Json
    victims: Mapping[str, api.MetaVictims]  # by node


def _decode(data: bytes, kind: type[M]) -> tuple[M, Json]:
    """The request, both checked and as it came. Plugins get the whole Pod, and the reply repeats the Nodes."""
    try:
        body = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the request is not JSON: {cut(str(error), 200)}") from error
    if not isinstance(body, dict):
        raise InputError("the request: expected an object")
    # Go matches keys in any letter case, and other schedulers rely on that.
    spelling = {key.lower(): key for key in kind.__struct_encode_fields__}
    body = {spelling[key.lower()]: value for key, value in body.items() if key.lower() in spelling}
    try:
        return msgspec.convert(body, kind), body
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"the request is malformed: {cut(str(error), 200)}") from error


def _read_pod(manifest: Json) -> tuple[Pod, Json]:
    spec = manifest.get("spec") or {}
    manifest = {**manifest, "spec": {**spec, "priority": spec.get("priority") or 0}}
    try:
        return (pod := to_pod(manifest)), bounded_manifest(manifest, pod)
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"Pod: cannot be read: {cut(str(error), 200)}") from error


def read_candidates(data: bytes) -> Candidates:
    request, body = _decode(data, api.ExtenderArgs)
    pod, manifest = _read_pod(body["Pod"])
    if request.node_names is not None:
        return Candidates(pod, manifest, request.node_names, None)
    if request.nodes is None:
        raise InputError("the request has neither NodeNames nor Nodes")
    names = [node.metadata.name for node in request.nodes.items or ()]
    return Candidates(pod, manifest, names, body["Nodes"].get("items") or [])


def read_binding(data: bytes) -> tuple[Subject, str]:
    """The pod and its node."""
    request, _ = _decode(data, api.ExtenderBindingArgs)
    return Subject("v1", "Pod", request.pod_name, request.pod_uid, request.pod_namespace), request.node


def read_preemption(data: bytes) -> Preemption:
    request, body = _decode(data, api.ExtenderPreemptionArgs)
    victims = request.node_name_to_meta_victims
    if victims is None:
        victims = {
            node: api.MetaVictims([api.MetaPod(pod.metadata.uid) for pod in each.pods or ()], each.num_pdb_violations)
            for node, each in (request.node_name_to_victims or {}).items()
        }
    return Preemption(*_read_pod(body["Pod"]), victims)


def filter_reply(request: Candidates, left: Sequence[str], refusals: Mapping[str, Refusal]) -> api.ExtenderFilterResult:
    distinct = set(refusals.values())

    def failed(resolvable: bool) -> dict[str, str]:
        texts = {refusal: format_reason(refusal.reason) for refusal in distinct if refusal.resolvable == resolvable}
        return {node: text for node, refusal in refusals.items() if (text := texts.get(refusal))} if texts else {}

    if request.objects is None:
        return api.ExtenderFilterResult(None, list(left), failed(True), failed(False))
    items = [node for node in request.objects if node["metadata"]["name"] not in refusals]
    return api.ExtenderFilterResult({"items": items}, None, failed(True), failed(False))


def priority_reply(nodes: Sequence[str], means: Mapping[str, float]) -> list[api.HostPriority]:
    """Scores are rounded down, as kube-scheduler discards a reply that has a fraction in it."""
    return [api.HostPriority(node, int(_MAX_SCORE * means.get(node, 0.0) + 1e-9)) for node in nodes]


def estimated_bytes(manifest: Json) -> int:
    """The memory that a manifest takes as Python objects."""
    return _BYTES_PER_JSON_BYTE * len(encode(manifest))


def encode(reply: object) -> bytes:
    try:
        return msgspec.json.encode(reply)
    except UnicodeEncodeError:  # A reply repeats the request's text, and only `json` can write a lone surrogate.
        return json.dumps(msgspec.to_builtins(reply)).encode()


def format_reason(reason: str) -> str:
    """kube-scheduler passes a reason through a format string, which would garble a percent sign."""
    return REASON_PREFIX + cut(reason.replace("%", " percent"), _MAX_REASON)
