"""Measuring what pods use, and putting the heaviest users first."""

import time
from collections.abc import Mapping
from typing import Any

from cachelet.runtime.client import AgentClient

_POLL_SECONDS = 0.2


def measure(client: AgentClient, seconds: float) -> dict[str, Any]:
    """Returns the usage of the next `seconds`. A single answer's rates reach back to when the daemon was last asked."""
    first = client.usage()["reading"]
    time.sleep(seconds)
    while (document := client.usage())["reading"] == first and first:
        time.sleep(_POLL_SECONDS)
    return document


def ranked_pods(document: Mapping[str, Any], match: str = "", by_occupancy: bool = False) -> dict[str, Any]:
    """Returns the pods that have `match` in their name, with the heaviest first and the unmeasured last."""
    keys = ("occupancyBytes", "bytesPerSecond") if by_occupancy else ("bytesPerSecond", "occupancyBytes")
    pods = [(name, pod) for name, pod in document["pods"].items() if match in name]
    return dict(sorted(pods, key=lambda item: [-item[1].get(key, -1) for key in keys]))
