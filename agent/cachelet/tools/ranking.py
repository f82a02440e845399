"""Putting the heaviest users of the cache and the memory first."""

from msgspec import UNSET

from cachelet.api.usage import Measured, PodUsage, Usage


def rank(use: Measured, by_occupancy: bool) -> list[int]:
    """A sort key, which puts the heaviest first and the unmeasured last."""
    figures = [1 if each is UNSET else -each for each in (use.bytes_per_second, use.occupancy_bytes)]
    return figures[::-1] if by_occupancy else figures


def ranked_pods(usage: Usage, match: str = "", by_occupancy: bool = False) -> dict[str, PodUsage]:
    """Returns the pods that have `match` in their name."""
    ranked = sorted(usage.pods.items(), key=lambda item: rank(item[1], by_occupancy))
    return {name: pod for name, pod in ranked if match in name}
