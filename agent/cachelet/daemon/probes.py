"""What `/readyz` says. Only a bad release, role or flag fails it, so that an odd node stops no roll-out."""

from typing import TYPE_CHECKING

from cachelet.pod import Source
from cachelet.service import http
from cachelet.text import printable

if TYPE_CHECKING:
    from cachelet.daemon.agent import Agent


def node_problems(agent: "Agent") -> list[str]:
    view, refused = agent.resctrl.manager.node, agent.config.error
    found = [view.layout.policy.unavailable, refused and f"the new config is refused: {refused}", *view.problems]
    return list(filter(None, found))


def readiness(agent: "Agent") -> http.Reply:
    missing = [line for check in agent.readiness for line in check()]
    warnings = [*node_problems(agent), *_runtime_problems(agent), *(line for more in agent.warnings for line in more())]
    news = (line for line in warnings if not any(line in said for said in missing))
    reply = http.verdict([printable(line) for line in missing])
    return reply._replace(body=reply.body + "".join(f"warning: {printable(line)}\n" for line in news).encode())


def _runtime_problems(agent: "Agent") -> list[str]:
    link = agent.dispatcher.links.get(Source.NRI)
    return [f"no link to NRI: {link.detail}"] if link and not link.connected else []
