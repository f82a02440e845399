"""The names of our groups. A name tells a group's kind and never its schemata, so it can be rewritten in place.

Running nodes hold these names across upgrades: they are a stored format.
"""

from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache

PREFIX = "cachelet-"
NOT_GROUPS = frozenset({"info", "mon_data", "mon_groups"})  # The other folders of the mount are control groups.
_PART = "@"  # No uid has this character.


class Kind(StrEnum):
    CEILING = "ceiling"
    CLASS = "class"
    EXCLUSIVE = "exclusive"
    RESERVED = "reserved"
    SHARED = "shared"
    POD = "pod"
    THROTTLE = "throttle"

    def named(self, suffix: str) -> str:
        return f"{PREFIX}{self}-{suffix}"


def is_ours(name: str) -> bool:
    return name.startswith(PREFIX)


def is_foreign(name: str) -> bool:
    return bool(name) and not is_ours(name)


@lru_cache(maxsize=256)
def kind_of(name: str) -> Kind | None:
    return next((kind for kind in Kind if name.startswith(kind.named(""))), None)


def is_static(name: str) -> bool:
    """Whether it is the group of a class or a ceiling, which exists with or without pods."""
    return kind_of(name) in (Kind.CEILING, Kind.CLASS)


def is_shareable(name: str) -> bool:
    """Whether it is a kind of group that any pod with an equal allocation may join."""
    return kind_of(name) in (Kind.CEILING, Kind.CLASS, Kind.SHARED)


def owner_of(name: str) -> str:
    """Returns the id of the one workload that a control group was made for, or an empty text."""
    kind = kind_of(name)
    return name.removeprefix(kind.named("")) if kind in (Kind.POD, Kind.EXCLUSIVE) else ""


def part_id(uid: str, container: str) -> str:
    """The id of a workload that is a part of a pod. It takes the place of the uid in the names of its groups."""
    return f"{uid}{_PART}{container}"


def pod_of(workload_id: str) -> str:
    return workload_id.partition(_PART)[0]


def has_part(workload_ids: Iterable[str]) -> bool:
    return _PART in "".join(workload_ids)


def container_of(workload_id: str) -> str:
    """The container that a part is named after, or an empty text for a pod's own workload."""
    return workload_id.partition(_PART)[2]


def monitor_for(uid: str) -> str:
    return PREFIX + uid


def uid_in(monitor: str) -> str:
    return monitor.removeprefix(PREFIX)
