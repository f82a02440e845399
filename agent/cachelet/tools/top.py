"""Measuring what pods use, through the agent's socket."""

import time
from typing import Any

from cachelet.api.usage import Usage
from cachelet.runtime.client import AgentClient
from cachelet.tools.query import decode, read_usage
from cachelet.tools.ranking import ranked_pods

_POLL_SECONDS = 0.2


def measure(client: AgentClient, seconds: float) -> Usage:
    return decode(Usage, _reply_after(client, seconds))


def measure_as_json(client: AgentClient, seconds: float, match: str, by_occupancy: bool) -> dict[str, Any]:
    """Returns the agent's answer with its pods selected and ranked, so that the keys of a newer agent stay."""
    reply = _reply_after(client, seconds)
    ranked = ranked_pods(decode(Usage, reply), match, by_occupancy)
    return reply | {"pods": {name: reply["pods"][name] for name in ranked}}


def _reply_after(client: AgentClient, seconds: float) -> dict[str, Any]:
    """An answer's rates reach back to the agent's previous reading, so the first answer only starts the interval."""
    first = read_usage(client).reading
    time.sleep(seconds)
    while decode(Usage, reply := client.usage()).reading == first and first:
        time.sleep(_POLL_SECONDS)
    return reply
