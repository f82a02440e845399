"""Starting and ending a debug pod's process. Its pid may be another's by the time that it is to end."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from cachelet.errors import OperationError

_SCRIPT = Path(__file__).with_name("workload.py")
_PATIENCE = 5.0


def spawn(cgroup: Path, threads: int, load: float, outlive: bool) -> int:
    """Returns once all its threads exist. `load` is the share of one core that it keeps busy."""
    owner = 0 if outlive else os.getpid()
    command = [sys.executable, "-I", "-S", *map(str, (_SCRIPT, cgroup, threads, load, owner))]
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as ready:
        try:
            descriptors = [
                (os.POSIX_SPAWN_DUP2, write_end, 1),
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
            ]
            pid = os.posix_spawn(sys.executable, command, os.environ, file_actions=descriptors)
        finally:
            os.close(write_end)
        try:
            if not ready.read():
                raise OperationError(f"a process with {threads} threads did not start; ask for fewer")
        except BaseException:
            os.kill(pid, signal.SIGKILL)  # a child's pid is ours until it is reaped
            os.waitpid(pid, 0)
            raise
    return pid


def is_running(pid: int, cgroup: Path) -> bool:
    """Whether `pid` is still that pod's process. The folder's name has a random uid, so no other has these words."""
    try:
        words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
    except OSError:
        return False
    return len(words) > 4 and words[3].endswith(os.fsencode(_SCRIPT.name)) and words[4] == os.fsencode(cgroup)


def end(pid: int, cgroup: Path) -> None:
    if not is_running(pid, cgroup):
        return
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    try:
        os.waitpid(pid, 0)
    except ChildProcessError:  # an earlier command started it
        deadline = time.monotonic() + _PATIENCE
        while is_running(pid, cgroup) and time.monotonic() < deadline:
            time.sleep(0.01)
