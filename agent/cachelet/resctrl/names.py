"""The names of our groups. A name tells a group's kind and never its schemata, so it can be rewritten in place.

Running nodes hold these names across upgrades: they are a stored format.
"""

from enum import StrEnum

PREFIX = "cachelet-"


class Kind(StrEnum):
    CEILING = "ceiling"
    CLASS = "class"
    EXCLUSIVE = "exclusive"
    RESERVED = "reserved"
    SHARED = "shared"
    POD = "pod"

    def named(self, suffix: str) -> str:
        return f"{PREFIX}{self}-{suffix}"


def is_ours(name: str) -> bool:
    return name.startswith(PREFIX)


def is_foreign(name: str) -> bool:
    return bool(name) and not is_ours(name)


def kind_of(name: str) -> Kind | None:
    return next((kind for kind in Kind if name.startswith(kind.named(""))), None)


def owner_of(name: str) -> str:
    """Returns the uid of the one pod that a control group was made for, or an empty text."""
    kind = kind_of(name)
    return name.removeprefix(kind.named("")) if kind in (Kind.POD, Kind.EXCLUSIVE) else ""


def monitor_for(uid: str) -> str:
    return PREFIX + uid


def uid_in(monitor: str) -> str:
    return monitor.removeprefix(PREFIX)
