"""Which nodes call for attention, from their ResctrlNodes alone."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from http import HTTPStatus

import msgspec

from cachelet.api import guard
from cachelet.api.config import Mode
from cachelet.api.document import from_json
from cachelet.api.kubectl import NodeSummary
from cachelet.api.resctrlnode import STOPPED, ResctrlNodeStatus
from cachelet.errors import OperationError
from cachelet.kube.api import ApiError, Json, path_of
from cachelet.kube.resctrlnode import COLLECTION, PLURAL
from cachelet.policy.config import API_VERSION
from cachelet.tools.kubectl.cluster import Cluster


def list_nodes(cluster: Cluster, names: Collection[str], selector: str, now: float) -> list[NodeSummary]:
    """All are read in any case, as they decide which config is the usual one."""
    summaries = summarize(resctrl_nodes(cluster), now)
    if selector:  # A ResctrlNode has no labels of its own.
        nodes = cluster.items(path_of("v1", "nodes"), labelSelector=selector)
        selected = {node["metadata"]["name"] for node in nodes}
        summaries = [each for each in summaries if each.name in selected]
    return [each for each in summaries if not names or each.name in names]


def resctrl_nodes(cluster: Cluster) -> Iterable[Json]:
    try:
        yield from cluster.items(COLLECTION)
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            raise OperationError(f"the server has no {PLURAL}; is cachelet installed in this cluster?") from error
        raise


def published_status(cluster: Cluster, node: str) -> ResctrlNodeStatus | None:
    status = _status_of(cluster.find(path_of(API_VERSION, PLURAL, node)) or {})
    return None if isinstance(status, str) else status


def summarize(found: Iterable[Json], now: float) -> list[NodeSummary]:
    statuses = {each["metadata"]["name"]: _status_of(each) for each in found}
    usual = _usual_config([each for each in statuses.values() if not isinstance(each, str)], now)
    return [
        NodeSummary(name=name, status=("Unknown",), problems=(status,))
        if isinstance(status, str)
        else _summary(name, status, usual, now)
        for name, status in statuses.items()
    ]


def _status_of(found: Json) -> ResctrlNodeStatus | str:
    """Returns the cause if there is none to read."""
    try:
        return from_json(ResctrlNodeStatus, found["status"]) if found.get("status") else "its agent has not reported"
    except msgspec.ValidationError as error:
        return f"its status cannot be read: {error}"


def _usual_config(statuses: Sequence[ResctrlNodeStatus], now: float) -> str | None:
    """The hash that most running agents have. After a tie, none is the usual one."""
    hashes = Counter(each.config_hash for each in statuses if _has_config_hash(each, now)).most_common(2)
    return hashes[0][0] if len(hashes) == 1 or (hashes and hashes[0][1] > hashes[1][1]) else None


def _has_config_hash(status: ResctrlNodeStatus, now: float) -> bool:
    """Release 21cb34e publishes neither a mode nor a hash. Later ones have an empty hash if they have no file."""
    return bool(status.mode) and now < status.agent.expires


def _summary(name: str, status: ResctrlNodeStatus, usual_config: str | None, now: float) -> NodeSummary:
    phase, stopped = status.guard.phase if status.guard else "", status.agent.state == STOPPED
    waiting = sum(len(group.waiting) for group in status.groups)
    words = {
        "AgentStopped": stopped,
        "AgentSilent": not stopped and now >= status.agent.expires,
        "NoResctrl": not status.resctrl.available,
        "Degraded": status.resctrl.available and (status.problems or waiting),
        "Full": status.slots.total and not status.slots.free,
        "Contended": phase in (guard.THROTTLING, guard.AT_FLOORS),
        "Observing": status.mode == Mode.OBSERVE,
        "OtherConfig": _has_config_hash(status, now) and status.config_hash != usual_config,
    }
    return NodeSummary(
        name=name,
        status=tuple(word for word, applies in words.items() if applies) or ("Ready",),
        slots=status.slots,
        exclusive_ways=status.exclusive_ways,
        waiting=waiting,
        mode=status.mode or Mode.ENFORCE.value,
        guard=phase,
        config_hash=status.config_hash,
        version=status.agent.version,
        simulated=status.simulated,
        heartbeat_time=status.agent.heartbeat_time,
        problems=status.problems or tuple(filter(None, [status.resctrl.message])),
    )
