"""Starting and ending a debug pod's process, whose pid may have been reused by the time that the pod is stopped."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from cachelet.errors import OperationError

_SCRIPT = Path(__file__).with_name("pod_main.py")
_TIMEOUT = 5.0


def spawn(cgroup: Path, threads: int, load: float, detach: bool) -> int:
    """Returns once all its threads exist. `load` is the share of one core that it keeps busy."""
    owner = 0 if detach else os.getpid()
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
            os.kill(pid, signal.SIGKILL)  # A child's pid cannot be reused until it is reaped.
            os.waitpid(pid, 0)
            raise
    return pid


def is_running(pid: int, cgroup: Path) -> bool:
    """Whether `pid` is still the process of the pod with this cgroup, whose path has a random uid in it.

    The script's name is not compared, because another release may have started the pod.
    """
    try:
        words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
    except OSError:
        return False
    return len(words) > 4 and words[1:3] == [b"-I", b"-S"] and words[4] == os.fsencode(cgroup)


def end(pid: int, cgroup: Path) -> None:
    if not is_running(pid, cgroup):
        return
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    try:
        os.waitpid(pid, 0)
    except ChildProcessError:  # An earlier command started it.
        deadline = time.monotonic() + _TIMEOUT
        while is_running(pid, cgroup) and time.monotonic() < deadline:
            time.sleep(0.01)
