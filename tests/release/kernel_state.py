"""What the kernel holds, and who changes it, found without any of the agent's code."""

import json
import socket
import struct
import subprocess
from contextlib import contextmanager, suppress

from inotify_simple import INotify, flags

_RTMGRP_LINK, _RTMGRP_TC = 1, 8
_MESSAGES = {16: "link", 36: "qdisc", 40: "class", 44: "filter"}  # RTM_NEW*; each RTM_DEL* is one higher.


def _groups(root):
    controls = [root, *(file.parent for file in root.glob("*/schemata"))]
    return [*controls, *(group for control in controls for group in (control / "mon_groups").iterdir())]


def resctrl_state(root):
    """Each group's schemata and threads. The default group's threads are left out, as they are the whole machine's."""
    return {
        str(group.relative_to(root)): {
            "schemata": sorted((group / "schemata").read_text().replace(" ", "").split())
            if (group / "schemata").exists()
            else None,
            "tasks": sorted(map(int, (group / "tasks").read_text().split())) if group != root else None,
        }
        for group in _groups(root)
    }


@contextmanager
def resctrl_writes(root):
    """Yield a list that, after the block, names each path that was written, made, moved or removed."""
    writes = []
    events = flags.MODIFY | flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
    folders = [path for group in _groups(root) for path in (group, group / "mon_groups") if path.exists()]
    with INotify() as inotify:
        watches = {inotify.add_watch(path, events): path for path in [*folders, root / "info/L3_MON"]}
        yield writes
        writes += [str((watches[event.wd] / event.name).relative_to(root)) for event in inotify.read(timeout=0)]


def token_buckets():
    """The rate in Mbit/s of each link that has a token bucket."""
    qdiscs = json.loads(subprocess.run(["tc", "-json", "qdisc", "show"], check=True, capture_output=True).stdout)
    return {qdisc["dev"]: qdisc["options"]["rate"] * 8 / 1e6 for qdisc in qdiscs if qdisc["kind"] == "tbf"}


@contextmanager
def network_writes():
    """Yield a list that, after the block, has each change of a link, qdisc or filter that the kernel announced."""
    writes = []
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE) as events:
        events.bind((0, _RTMGRP_LINK | _RTMGRP_TC))
        yield writes
        with suppress(BlockingIOError):
            while True:
                writes += _describe(events.recv(65536))


def _describe(datagram):
    while datagram:
        length, kind, family, index = struct.unpack_from("IH10xB3xi", datagram)
        if family != socket.AF_BRIDGE:  # A bridge announces its ports when its own timers end.
            yield f"{'deleted' if kind % 2 else 'set'} a {_MESSAGES.get(kind & ~1)} of link {index}"
        datagram = datagram[(length + 3) & ~3 :]
