"""Finds a pod of the API server in its agent's documents."""

from collections.abc import Mapping
from typing import Any

import msgspec

from cachelet.api import viewer
from cachelet.api.document import from_json
from cachelet.api.pod import PodStatus
from cachelet.api.status import NodeStatus
from cachelet.api.usage import PodUsage
from cachelet.errors import OperationError
from cachelet.kube.pods import ApiPod
from cachelet.tools.kubectl.agents import Agents, NoDocument
from cachelet.tools.kubectl.cluster import Cluster


def read_status(cluster: Cluster, node: str) -> tuple[NodeStatus, dict[str, Any]]:
    """Also returns it as the agent sent it."""
    reply = Agents(cluster, [node]).document(node, viewer.STATUS_PAGE)
    try:
        return from_json(NodeStatus, reply), reply
    except msgspec.ValidationError as error:
        raise NoDocument(f"this version cannot read its agent's answer: {error}") from error


def key_in(pods: Mapping[str, PodStatus] | Mapping[str, PodUsage], pod: ApiPod) -> str:
    """The uid decides, as an agent may still have an older pod of the same name."""
    if key := next((key for key, each in pods.items() if each.uid == pod.pod.uid), None):
        return key
    raise OperationError(f"the agent does not have {pod.pod.key}{', which has finished' if pod.finished else ' yet'}")
