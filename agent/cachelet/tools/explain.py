"""Finding one pod in an agent's status, and adding its remedies and the pods that share its group or its ways."""

from typing import Any

from cachelet.api.document import to_json
from cachelet.api.explain import ExplainedNote, Explanation
from cachelet.api.pod import PlannedPod
from cachelet.api.status import NodeStatus
from cachelet.errors import InputError, OperationError
from cachelet.policy.document import nearest, quote
from cachelet.tools import older_daemon
from cachelet.tools.neighbours import l3_ways, shared_ways
from cachelet.tools.remedies import REMEDIES


def find_pod(status: NodeStatus, typed: str, namespace: str | None) -> str:
    """Returns the key of the pod that a user means by NAMESPACE/NAME, a name, a uid, or kubectl's pod/NAME."""
    known = [*status.pods, *status.pending]
    name = typed if typed in known else typed.removeprefix("pod/").removeprefix("pods/")
    wanted = f"{namespace}/{name}" if namespace and "/" not in name else name
    by_name = {key for key in known if wanted in (key, key.partition("/")[2])}
    matches = sorted(by_name | {key for key, pod in status.pods.items() if pod.uid == wanted})
    if len(matches) > 1:
        raise InputError(f"{quote(typed)} could be {' or '.join(matches[:5])}; give its namespace too")
    if matches and matches[0] in status.pods:
        return matches[0]
    if matches:
        raise OperationError(f"{matches[0]} is still being placed; if that lasts, look at the agent's log")
    if typed in status.held:
        raise OperationError(f"that pod is kept in {status.held[typed].group}; no source has reported it yet")
    choices = known if "/" in wanted else [key.partition("/")[2] for key in known]
    hint = nearest(wanted, choices) if known else "it knows none yet"
    raise InputError(f"this node's agent knows no pod {quote(wanted)}; {hint}")


def explain_pod(status: NodeStatus, key: str) -> Explanation:
    pod = status.pods[key]
    others = (name for name, other in status.pods.items() if name != key and pod.group in other.groups)
    schemata = status.groups[pod.group].schemata if pod.group in status.groups else {}
    return Explanation(
        pod=key,
        notes=_with_remedies(pod),
        schemata=schemata,
        values=pod.values or tuple(older_daemon.granted_values(pod, schemata, status.hardware)),
        shares_with=tuple(others) if pod.group else (),
        problems=pod.problems,
        would_notes=_with_remedies(pod.would) if pod.would else (),
        shares_ways_with=_shares_ways_with(status, key),
    )


def _shares_ways_with(status: NodeStatus, key: str) -> dict[str, dict[int, str]]:
    ours = l3_ways(status.groups, status.pods[key].groups)
    others = {name: other.groups for name, other in status.pods.items() if name != key}
    others |= {uid: {held.group} for uid, held in status.held.items()}
    shared = {name: shared_ways(ours, l3_ways(status.groups, groups)) for name, groups in others.items()}
    return {name: ways for name, ways in shared.items() if ways}


def _with_remedies(pod: PlannedPod) -> tuple[ExplainedNote, ...]:
    return tuple(ExplainedNote(note.reason, note.message, REMEDIES.get(note.reason, "")) for note in pod.notes)


def with_pod_entry(explanation: Explanation, reply: dict[str, Any]) -> dict[str, Any]:
    """Merges in the pod's entry as the agent sent it, so that the keys of an added hook or a newer agent stay."""
    added, entry = to_json(explanation), reply["pods"][explanation.pod]
    notes = [sent | explained for sent, explained in zip(entry["notes"], added["notes"], strict=True)]
    return {**added, **entry, "notes": notes}
