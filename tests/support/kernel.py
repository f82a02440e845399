"""What the kernel says about resctrl and threads, read without any of the agent's code."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from inotify_simple import INotify, flags

RESCTRL = Path("/sys/fs/resctrl")
DEFAULT = "."
_NETLINK_CONNECTOR = "11"

Schemata = dict[str, list[int]]


def renames_monitoring_groups() -> bool:
    return tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 5)


def control_groups() -> set[str]:
    return {path.parent.name for path in RESCTRL.glob("*/schemata")}


def monitoring_groups() -> set[str]:
    """As paths below the mount."""
    folders = [*RESCTRL.glob("mon_groups/*"), *RESCTRL.glob("*/mon_groups/*")]
    return {str(folder.relative_to(RESCTRL)) for folder in folders}


def groups() -> set[str]:
    return control_groups() | monitoring_groups()


def schemata(group: str) -> Schemata | None:
    """Each resource's values in the order of its domains, or None if there is no such group."""
    try:
        lines = (RESCTRL / group / "schemata").read_text().replace(" ", "").split()
    except OSError:
        return None
    return {
        resource: [int(value.partition("=")[2], 10 if resource == "MB" else 16) for value in values.split(";")]
        for resource, _, values in (line.partition(":") for line in lines)
    }


def tasks(group: str) -> set[int]:
    return set(map(int, (RESCTRL / group / "tasks").read_text().split()))


def write(file: str, line: object) -> None:
    (RESCTRL / file).write_text(f"{line}\n")


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """Holds the advisory lock on the mount, as a well-behaved tool does."""
    descriptor = os.open(RESCTRL, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def reset() -> None:
    """Back to a fresh mount, with the same options."""
    for group in [*monitoring_groups(), *control_groups()]:
        (RESCTRL / group).rmdir()
    fresh = RESCTRL / "fresh"  # a new group has every resource's maximum
    fresh.mkdir()
    if schemata(DEFAULT) != schemata("fresh"):  # A kernel that rounds under mba_MBps overflows on its own maximum.
        (RESCTRL / "schemata").write_text((fresh / "schemata").read_text())
    fresh.rmdir()


def parse_membership(text: str) -> tuple[str, str]:
    """A cpu_resctrl_groups file, as (control group, monitoring group)."""
    fields = dict(line.split(":", 1) for line in text.split())
    return fields["res"].strip("/") or DEFAULT, fields["mon"]


def membership(thread: int) -> tuple[str, str]:
    return parse_membership(Path(f"/proc/{thread}/cpu_resctrl_groups").read_text())


def cgroup_folder(cgroup: str) -> Path:
    top = Path("/sys/fs/cgroup")
    return (top if (top / "cgroup.controllers").exists() else top / "pids") / cgroup.lstrip("/")


def threads(cgroup: str) -> set[int]:
    """Every thread in a cgroup and below it."""
    found = set()
    for folder, _, files in os.walk(cgroup_folder(cgroup)):
        with contextlib.suppress(OSError):  # the container has just gone
            found.update(map(int, Path(folder, "tasks" if "tasks" in files else "cgroup.threads").read_text().split()))
    return found


def memberships(cgroup: str) -> set[tuple[str, str]]:
    found = set()
    for thread in threads(cgroup):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found.add(membership(thread))
    return found


def hears_the_proc_connector(pid: int) -> bool:
    descriptors = {str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir() if link.exists()}
    sockets = [line.split() for line in Path("/proc/net/netlink").read_text().splitlines()[1:]]
    return any(row[1] == _NETLINK_CONNECTOR and f"socket:[{row[-1]}]" in descriptors for row in sockets)


@contextlib.contextmanager
def recording_changes() -> Iterator[set[str]]:
    """A set that, after the block, has each path below the mount that anybody wrote, made, moved or removed."""
    changes: set[str] = set()
    events = flags.MODIFY | flags.CLOSE_WRITE | flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
    controls = [DEFAULT, *control_groups()]
    folders = [*controls, *(f"{group}/mon_groups" for group in controls), *monitoring_groups()]
    with INotify() as inotify:
        watches = {inotify.add_watch(RESCTRL / folder, events): folder for folder in folders}
        yield changes
        changes.update(str(Path(watches[event.wd], event.name)) for event in inotify.read(timeout=0))
