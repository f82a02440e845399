"""Measuring what pods use, and putting the heaviest users first."""

import time
from typing import Any

from msgspec import UNSET

from cachelet.api.usage import PodUsage, Usage
from cachelet.runtime.client import AgentClient
from cachelet.tools.query import decode, read_usage

_POLL_SECONDS = 0.2


def measure(client: AgentClient, seconds: float) -> Usage:
    return decode(Usage, _reply_after(client, seconds))


def measure_as_json(client: AgentClient, seconds: float, match: str, by_occupancy: bool) -> dict[str, Any]:
    """Returns the daemon's answer with its pods selected and ranked, so that the keys of a newer daemon stay."""
    reply = _reply_after(client, seconds)
    ranked = ranked_pods(decode(Usage, reply), match, by_occupancy)
    return reply | {"pods": {name: reply["pods"][name] for name in ranked}}


def ranked_pods(usage: Usage, match: str = "", by_occupancy: bool = False) -> dict[str, PodUsage]:
    """Returns the pods that have `match` in their name, with the heaviest first and the unmeasured last."""

    def rank(name: str) -> list[int]:
        pod = usage.pods[name]
        figures = [1 if each is UNSET else -each for each in (pod.bytes_per_second, pod.occupancy_bytes)]
        return figures[::-1] if by_occupancy else figures

    return {name: usage.pods[name] for name in sorted(usage.pods, key=rank) if match in name}


def _reply_after(client: AgentClient, seconds: float) -> dict[str, Any]:
    """An answer's rates reach back to the daemon's previous reading, so the first answer only starts the interval."""
    first = read_usage(client).reading
    time.sleep(seconds)
    while decode(Usage, reply := client.usage()).reading == first and first:
        time.sleep(_POLL_SECONDS)
    return reply
