"""What `/readyz` says. Only a bad release, role or flag fails it, so that an unusual node stops no roll-out."""

from collections.abc import Sequence

from cachelet.api.status import NodeStatus
from cachelet.pod import Source
from cachelet.service import http
from cachelet.status.store import CONFIG, MONITOR, RESCTRL
from cachelet.text import printable


def node_problems(status: NodeStatus) -> tuple[str, ...]:
    """What is wrong with resctrl or the config. These are the problems that the ResctrlNode has."""
    refused = status.config.error and f"the new config is refused: {status.config.error}"
    return tuple(filter(None, (status.resctrl.message, refused, *status.problems_by_part.get(RESCTRL, ()))))


def readiness(status: NodeStatus, missing: Sequence[str]) -> http.Reply:
    """`missing` says why the agent is not ready. Every other problem follows as a warning."""
    warnings = [*node_problems(status)]
    if (nri := status.sources.get(Source.NRI)) and not nri.connected:
        warnings.append(f"no link to NRI: {nri.detail}")
    for part, lines in status.problems_by_part.items():
        if part not in (RESCTRL, CONFIG, MONITOR):  # The monitor's problems name pods, and anyone may read this.
            warnings += lines
    remaining = (line for line in warnings if not any(line in reason for reason in missing))
    reply = http.verdict([printable(line) for line in missing])
    return reply._replace(body=reply.body + "".join(f"warning: {printable(line)}\n" for line in remaining).encode())
