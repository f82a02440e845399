"""Whether a node has the control groups that a new config needs."""

from cachelet.errors import InputError
from cachelet.policy.config import Config
from cachelet.policy.node import Policy


def check_slots(config: Config, current: Policy) -> None:
    """Raises InputError. A node that is short of groups already takes any config that needs no more."""
    if config.observing:  # It makes no control group, and refusing it would leave every limit in force.
        return
    needed, slots = len(Policy(config, current.hardware).static_groups), current.hardware.slots
    if slots and needed > max(slots, len(current.static_groups)):
        raise InputError(f"its classes and ceilings need {needed} control groups, and this node has {slots}")
