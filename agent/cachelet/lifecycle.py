"""A pod's life on a node, as one table. The planner and the network hook both follow it.

Each hook keeps a phase for each pod. Whenever it looks at the pod, it works out which event describes the pod now,
and `next_phase` gives the new phase. `ENFORCED` then says which limits the pod must have.

The phase is never stored. After a restart, a pod that already has limits starts as HELD, and any other as NEW.
"""

from enum import StrEnum


class Phase(StrEnum):
    NEW = "New"  # The hook has not looked at it yet.
    HELD = "Held"  # It was running before the agent started, and what it asks for is not certain yet.
    WAITING = "Waiting"  # Its request is valid, but the node has no room for it.
    PLACED = "Placed"  # Its request is valid, and granted as far as the node can.
    REJECTED = "Rejected"  # Its annotations have been invalid from the start.
    EDIT_REJECTED = "EditRejected"  # Its annotations were valid, and an edit made them invalid.
    ENDING = "Ending"  # It is gone, and its limits are being removed.


class Event(StrEnum):
    UNCONFIRMED = "Unconfirmed"  # The best source has yet to report it, or the node's config is not known.
    GRANTED = "Granted"
    NO_ROOM = "NoRoom"
    INVALID = "Invalid"
    INVALID_AND_UNCHANGED = "InvalidAndUnchanged"  # It is invalid, and has just what it would without annotations.
    GONE = "Gone"


class Enforced(StrEnum):
    NOTHING = "Nothing"
    AS_FOUND = "AsFound"  # what the agent found on the node when it started
    REQUEST = "Request"
    FALLBACK = "Fallback"  # its class, its ceiling's group or the default group
    UNANNOTATED = "Unannotated"  # what it would get without annotations
    LAST_VALID = "LastValid"  # what it had before the edit, as far as its ceiling still allows


ENFORCED = {
    Phase.NEW: Enforced.NOTHING,
    Phase.HELD: Enforced.AS_FOUND,
    Phase.WAITING: Enforced.FALLBACK,
    Phase.PLACED: Enforced.REQUEST,
    Phase.REJECTED: Enforced.UNANNOTATED,
    Phase.EDIT_REJECTED: Enforced.LAST_VALID,
    Phase.ENDING: Enforced.NOTHING,
}

_FROM_ANY_PHASE = {
    Event.UNCONFIRMED: Phase.HELD,
    Event.GRANTED: Phase.PLACED,
    Event.NO_ROOM: Phase.WAITING,
    Event.GONE: Phase.ENDING,
}

# Only invalid annotations depend on the past: a typing mistake in an edit must not take away what a pod has.
_TRANSITIONS = {
    Phase.NEW: {Event.INVALID: Phase.REJECTED, Event.INVALID_AND_UNCHANGED: Phase.REJECTED},
    Phase.HELD: {Event.INVALID: Phase.EDIT_REJECTED, Event.INVALID_AND_UNCHANGED: Phase.REJECTED},
    Phase.WAITING: {Event.INVALID: Phase.EDIT_REJECTED, Event.INVALID_AND_UNCHANGED: Phase.EDIT_REJECTED},
    Phase.PLACED: {Event.INVALID: Phase.EDIT_REJECTED, Event.INVALID_AND_UNCHANGED: Phase.EDIT_REJECTED},
    Phase.REJECTED: {Event.INVALID: Phase.REJECTED, Event.INVALID_AND_UNCHANGED: Phase.REJECTED},
    Phase.EDIT_REJECTED: {Event.INVALID: Phase.EDIT_REJECTED, Event.INVALID_AND_UNCHANGED: Phase.EDIT_REJECTED},
    Phase.ENDING: {Event.INVALID: Phase.REJECTED, Event.INVALID_AND_UNCHANGED: Phase.REJECTED},
}


def next_phase(phase: Phase, event: Event) -> Phase:
    return _FROM_ANY_PHASE.get(event) or _TRANSITIONS[phase][event]
