"""The two ways in which a plugin says no: to one node, or to all."""

from typing import NamedTuple


class Refusal(NamedTuple):
    """Why a node is dropped. kube-scheduler retries a pod whenever the text changes, so keep counts out of it."""

    reason: str
    resolvable: bool = False  # Evicting pods could help.


class Unschedulable(Exception):
    """Raised by a plugin: no node will do for now. The message is for the pod's owner."""
