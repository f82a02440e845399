"""The mode Observe: the node is planned as usual, and that plan is reported instead of written."""

from dataclasses import replace

from cachelet.lifecycle import Phase
from cachelet.outcome import OBSERVED, UNMANAGED, Note, Outcome, Reason, State
from cachelet.planner.caps import without_caps
from cachelet.planner.inputs import Inputs
from cachelet.planner.layout import HELD, Layout, Placement
from cachelet.planner.plan import plan
from cachelet.resctrl import names
from cachelet.resctrl.tree import DEFAULT

MODE_PENDING = Note(Reason.HELD, "its node's mode is not known until the node's labels are", State.OBSERVED)
_UNREPORTED = OBSERVED.noting(note._replace(state=State.OBSERVED) for note in HELD.notes)


def plan_in_mode(inputs: Inputs) -> Layout:
    """The layout to write. `plan` itself ignores the mode.

    Each plan follows from the last one whatever the mode was, so that going back to Enforce gives every pod the slot
    and the ways that it had.
    """
    previous, config = inputs.previous, inputs.policy.config
    if previous and previous.would:
        inputs = replace(inputs, previous=previous.would)
    was_enforcing = config.mode_pending and any(map(names.is_ours, inputs.tree))
    would = plan(inputs)
    return observed(without_caps(would)) if config.observing and not was_enforcing else would


def observed(would: Layout) -> Layout:
    """A layout without any limit, which has the same monitoring groups as `would`."""
    placements = {key: _observed(each, would.policy.config.mode_pending) for key, each in would.placements.items()}
    return Layout(would.policy, placements=placements, foreign=would.foreign, problems=would.problems, would=would)


def _observed(would: Placement, mode_pending: bool) -> Placement:
    return Placement(
        DEFAULT,
        _outcome(would, mode_pending),
        would.phase,
        monitored=would.monitored,
        unmonitored=would.unmonitored,
        workload=would.workload,
    )


def _outcome(would: Placement, mode_pending: bool) -> Outcome:
    if would.outcome.state is State.UNMANAGED:
        return UNMANAGED
    if would.phase is Phase.HELD:
        return _UNREPORTED
    return OBSERVED.noting([MODE_PENDING]) if mode_pending else OBSERVED
