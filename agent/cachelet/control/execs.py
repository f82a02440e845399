"""Learning of the processes that `kubectl exec` and probes start. They begin in the default group."""

import ctypes
import errno
import logging
import os
import socket
import struct
import sys
import time
from contextlib import suppress

from inotify_simple import INotify, flags

from cachelet.control.cgroups import walk
from cachelet.files import is_shortage

log = logging.getLogger(__name__)

_WHAT_OFFSET = 36  # after the netlink and connector headers
_EVENT = struct.Struct(f"={_WHAT_OFFSET}xI12xI")  # what; then a pid, or in an acknowledgement an errno
_NETLINK_CONNECTOR, _PROC_GROUP = 11, 1
_ACKNOWLEDGEMENT, _EXEC = 0, 2
# nlmsghdr (length, NLMSG_DONE), cn_msg (CN_IDX_PROC, CN_VAL_PROC, the length of the rest), PROC_CN_MCAST_LISTEN
_SUBSCRIPTION = struct.pack("=IH10x II8xH2x I", _WHAT_OFFSET + 4, 3, _PROC_GROUP, 1, 4, 1)
_SO_ATTACH_FILTER = 26
_MAX_BATCH = 256
_MEMBER_FILES = frozenset({"cgroup.procs", "cgroup.threads", "cgroup.events", "tasks"})


class ProcConnector:
    """Every exec on the machine. Raises OSError outside the host's network and pid namespaces.

    pyroute2 is not used: it takes 9 MiB to load, and its decoder costs more than all else we do for an event.
    """

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_CONNECTOR)
        try:
            self._pass_only(_EXEC, _ACKNOWLEDGEMENT)
            self._socket.bind((0, _PROC_GROUP))
            self._socket.send(_SUBSCRIPTION)
            self._await_acknowledgement()
        except OSError:
            self._socket.close()
            raise
        self._socket.setblocking(False)

    def _pass_only(self, *kinds: int) -> None:
        """Have the kernel drop forks and exits, which are most events, before they wake us."""
        load, jump_if_equal, verdict = 0x20, 0x15, 0x06
        wanted = [int.from_bytes(kind.to_bytes(4, sys.byteorder), "big") for kind in kinds]  # BPF loads big-endian
        program = [
            (load, 0, 0, _WHAT_OFFSET),
            *((jump_if_equal, len(wanted) - index, 0, kind) for index, kind in enumerate(wanted)),
            (verdict, 0, 0, 0),
            (verdict, 0, 0, 0xFFFF),
        ]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
        self._socket.setsockopt(
            socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(program), ctypes.addressof(code))
        )

    def _await_acknowledgement(self) -> None:
        deadline = time.monotonic() + 0.5
        self._socket.settimeout(0.5)
        with suppress(TimeoutError):
            while time.monotonic() < deadline:
                what, code = _EVENT.unpack_from(self._socket.recv(256))
                if what != _EXEC:
                    if code:
                        raise OSError(code, "the kernel refused the subscription")
                    return
        raise OSError(errno.ETIMEDOUT, "the kernel ignores listeners outside the host's pid namespace")

    def fileno(self) -> int:
        return self._socket.fileno()

    def drain(self) -> tuple[list[int], bool]:
        """Some pids, and whether others were lost."""
        pids, lost = [], False
        for _ in range(_MAX_BATCH):
            try:
                what, pid = _EVENT.unpack_from(self._socket.recv(256))
            except BlockingIOError:
                break
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                lost = True
            else:
                pids += [pid] if what == _EXEC else []
        return pids, lost

    def close(self) -> None:
        self._socket.close()


class CgroupWatch:
    """Processes that are written into pods' cgroups. runc 1.4 on cgroup v2 clones them in, which this cannot see."""

    def __init__(self) -> None:
        self._inotify = INotify(nonblocking=True)
        self._folders: dict[str, str] = {}  # by uid
        self._watches: dict[str, set[int]] = {}
        self._owners: dict[int, str] = {}
        self._parents: dict[int, str] = {}
        self._incomplete: set[str] = set()  # the uids of the pods with a cgroup that could not be watched
        self._warned = False

    def fileno(self) -> int:
        return int(self._inotify.fileno())

    def follow(self, uid: str, folder: str | None) -> bool:
        """Watch a pod's cgroups, or with None stop. True if that began now, so something may have been missed."""
        if self._folders.get(uid) == folder:
            return False
        if folder:
            self._folders[uid] = folder
        else:
            del self._folders[uid]
        self._rescan(uid)
        return bool(folder)

    def retry(self) -> list[str]:
        """Try again to watch the pods that are not fully watched, and return their uids."""
        uids = list(self._incomplete)
        for uid in uids:
            self._rescan(uid)
        return uids

    def _rescan(self, uid: str) -> None:
        current = set()
        self._incomplete.discard(uid)
        try:
            if folder := self._folders.get(uid):
                # Only its parent tells when a cgroup is made again. A node has few parents, so their watches stay.
                parent = os.path.dirname(folder)
                if descriptor := self._add_watch(parent, flags.CREATE | flags.MOVED_TO | flags.MASK_ADD):
                    self._parents[descriptor] = parent
                for path in walk(folder):
                    if descriptor := self._add_watch(path, flags.MODIFY | flags.CREATE | flags.DELETE | flags.MOVED_TO):
                        current.add(descriptor)
        except OSError as error:
            self._incomplete.add(uid)
            current |= self._watches.get(uid, set())
            if error.errno == errno.ENOSPC and not self._warned:
                self._warned = True
                log.warning("out of inotify watches, so some execs are found late; raise fs.inotify.max_user_watches")
        for descriptor in self._watches.pop(uid, set()) - current:
            self._owners.pop(descriptor, None)
            with suppress(OSError):
                self._inotify.rm_watch(descriptor)
        if uid in self._folders:
            self._watches[uid] = current
            self._owners |= dict.fromkeys(current, uid)

    def _add_watch(self, path: str, mask: int) -> int | None:
        """None if the folder is gone."""
        try:
            return int(self._inotify.add_watch(path, mask))
        except OSError as error:
            if error.errno == errno.ENOSPC or is_shortage(error):
                raise
            return None

    def drain(self) -> tuple[list[str], bool]:
        """The uids of pods that may have new processes, and whether events were lost."""
        events = self._inotify.read(timeout=0)
        lost = any(event.mask & flags.Q_OVERFLOW for event in events)
        known = [(self._owners[event.wd], event) for event in events if event.wd in self._owners]
        changed = set(self._folders) if lost else {uid for uid, event in known if event.mask & flags.ISDIR}
        if made := {f"{self._parents[event.wd]}/{event.name}" for event in events if event.wd in self._parents}:
            changed |= {uid for uid, folder in self._folders.items() if folder in made}
        for uid in changed:
            self._rescan(uid)
        return list(changed | {uid for uid, event in known if event.name in _MEMBER_FILES}), lost

    def close(self) -> None:
        self._inotify.close()
