"""Finds a pod's network namespace, from facts that a tenant cannot choose."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from cachelet.control.cgroups import Cgroups, pods_of, read_unless_gone, walk
from cachelet.files import raise_if_shortage
from cachelet.pod import Pod

_OWN_NAMESPACE = "/proc/thread-self/ns/net"
_INIT_NAMESPACE = "/proc/1/ns/net"
_START_TIME = 19  # in /proc/PID/stat, counting from the field after the name


def open_namespace(pod: Pod, cgroups: Cgroups) -> int | None:
    """Returns a descriptor for the caller to close, or None while the pod has no sandbox. May raise OSError."""
    # The runtime's path need not be mounted where we run, and then is absent or an empty file.
    try:
        if pod.network_namespace and os.stat(pod.network_namespace).st_dev == os.stat(_OWN_NAMESPACE).st_dev:
            return os.open(pod.network_namespace, os.O_RDONLY | os.O_CLOEXEC)
    except OSError as error:
        raise_if_shortage(error)
    except ValueError:
        pass
    folder = cgroups.find(pod.uid, pod.cgroup_parent)
    # The oldest process is the sandbox's. A container's may have made a namespace of its own, or entered another's.
    for _, pid in sorted(_processes(folder)) if folder else ():
        with suppress(FileNotFoundError, ProcessLookupError), ExitStack() as opened:
            fd = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY | os.O_CLOEXEC)
            opened.callback(os.close, fd)
            if is_host_namespace(fd) and _is_runc_init(pid):
                continue  # runc joins the pod's cgroup before it enters the pod's namespace.
            if pod.uid in pods_of(pid):  # Otherwise the id has since been given to another process.
                opened.pop_all()
                return fd
    return None


def is_host_namespace(fd: int) -> bool:
    """An agent that was started off the host's network must not take its own veth for a host-network pod's."""
    with suppress(OSError):
        if os.path.samestat(os.fstat(fd), os.stat(_INIT_NAMESPACE)):
            return True
    return os.path.samestat(os.fstat(fd), os.stat(_OWN_NAMESPACE))


def _is_runc_init(pid: int) -> bool:
    return read_unless_gone(f"/proc/{pid}/cmdline").split("\0")[1:] == ["init", ""]


def _processes(folder: str) -> Iterator[tuple[int, int]]:
    """Yields the start time and id of each process in a pod's cgroup."""
    for path in walk(folder):
        if os.path.dirname(path) == folder and os.path.basename(path).startswith("crio-conmon-"):
            continue  # CRI-O's monitors are in the pod's cgroup, and on the host's network
        for pid in read_unless_gone(f"{path}/cgroup.procs").split():
            with suppress(IndexError):
                yield int(read_unless_gone(f"/proc/{pid}/stat").rpartition(")")[2].split()[_START_TIME]), int(pid)
