"""The control group in which the work runs.

Its name lacks the prefix `cachelet-`. So an agent of any release takes it for another tool's: it counts the slot, and
leaves the group and its threads alone. A run holds a `flock` on the group's folder, which tells it from a leftover.
"""

import errno
import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from cachelet.errors import OperationError
from cachelet.resctrl import mbm_assign
from cachelet.resctrl.real import RealResctrl
from cachelet.resctrl.rounding import write_schemata
from cachelet.resctrl.schemata import Schemata
from cachelet.resctrl.tree import group_names, path_of, read_tasks
from cachelet.tools.lock import resctrl_lock

GROUP = "cachelet.verify"
MONITOR = "measured"

_LOCK_TIMEOUT = 3.0
_REFUSALS = {
    errno.ENOSPC: "no slot is free for a scratch group, as every CLOSID or RMID is in use; see `cachelet status`",
    errno.EBUSY: "no RMID is free for a scratch group yet; try again in a few seconds",
    errno.EACCES: "making a scratch group needs root; try sudo",
    errno.EPERM: "making a scratch group needs root; try sudo",
}


@contextmanager
def scratch_group(fs: RealResctrl) -> Iterator[None]:
    with ExitStack() as stack:
        with resctrl_lock(fs, _LOCK_TIMEOUT):
            try:
                if GROUP in group_names(fs):
                    _remove_unless_in_use(fs)
                stack.callback(_remove, fs)  # This comes first, as a signal may arrive right after the mkdir.
                fs.mkdir(GROUP)
            except OSError as error:
                stack.pop_all()
                if error.errno in _REFUSALS:
                    raise OperationError(_REFUSALS[error.errno]) from error
                raise
            stack.enter_context(_claim(fs))
        yield


def remove_leftover(fs: RealResctrl) -> None:
    with resctrl_lock(fs, _LOCK_TIMEOUT):
        _remove_unless_in_use(fs)


def make_monitor(fs: RealResctrl) -> bool:
    """Returns whether the node had an RMID for it."""
    with resctrl_lock(fs, _LOCK_TIMEOUT):
        try:
            fs.mkdir(path_of(GROUP, MONITOR))
        except OSError:
            return False
        with suppress(OSError):  # The verdict on the counters then says that they could not be read.
            _hand_over_counter(fs)
    return True


def _hand_over_counter(fs: RealResctrl) -> None:
    """The control group may have taken the last assignable counters, and only the monitoring group is read."""
    if counters := mbm_assign.read_assignable(fs, {}):
        for event in counters.events[1:]:
            fs.write(path_of(GROUP, file=mbm_assign.FILE), mbm_assign.command(event, assigned=False) + "\n")
        fs.write(path_of(GROUP, MONITOR, mbm_assign.FILE), mbm_assign.command(counters.events[0], assigned=True) + "\n")


def prepare(fs: RealResctrl, lines: Schemata, pids: Iterable[int], monitor: str) -> None:
    """Sets the limits, and puts the processes in the group. Only the control group's `tasks` leads out of `monitor`."""
    with resctrl_lock(fs, _LOCK_TIMEOUT):
        if lines:
            write_schemata(fs, path_of(GROUP, file="schemata"), lines)
        for pid in set(pids) - (read_tasks(fs, GROUP, monitor) if monitor else set()):
            with suppress(ProcessLookupError):  # The trial that follows reports a worker that has died.
                fs.write(path_of(GROUP, file="tasks"), f"{pid}\n")
                if monitor:
                    fs.write(path_of(GROUP, monitor, "tasks"), f"{pid}\n")


@contextmanager
def _claim(fs: RealResctrl) -> Iterator[None]:
    descriptor = os.open(fs.root / GROUP, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OperationError("`cachelet verify` is running on this node already; wait for it to end") from None
        yield
    finally:
        os.close(descriptor)


def _remove_unless_in_use(fs: RealResctrl) -> None:
    with _claim(fs):
        fs.rmdir(GROUP)


def _remove(fs: RealResctrl) -> None:
    with ExitStack() as stack, suppress(FileNotFoundError):
        with suppress(OperationError):  # A lock that another tool never releases must not keep our group alive.
            stack.enter_context(resctrl_lock(fs, _LOCK_TIMEOUT))
        with suppress(OperationError):  # The next run has taken the name already.
            _remove_unless_in_use(fs)
