"""Reads the groups that exist, and builds the paths of their files."""

from dataclasses import dataclass, field

from cachelet.resctrl import names, schemata
from cachelet.resctrl.hardware import read_optional
from cachelet.resctrl.port import Membership, Resctrl

DEFAULT = ""
"""The name of the default group, which is the mount itself."""


@dataclass
class ControlGroup:
    schemata: dict[str, dict[int, int]] = field(default_factory=dict)
    monitors: set[str] = field(default_factory=set)


Tree = dict[str, ControlGroup]
"""Every control group by name: the default group, ours, and those of other tools."""


def path_of(control: str, monitor: str = "", file: str = "") -> str:
    parts = (control, "mon_groups", monitor, file) if monitor else (control, file)
    return "/".join(part for part in parts if part)


def split_path(path: str) -> tuple[Membership, str]:
    """Returns the group that a file is in, and the file's name. This is the reverse of `path_of`."""
    folder, _, file = path.rpartition("/")
    control, _, monitor = f"/{folder}".partition("/mon_groups/")
    return Membership(control[1:], monitor), file


def label(name: str) -> str:
    """Returns a control group's name for people and for JSON."""
    return name or "/"


def unlabel(text: str) -> str:
    """The reverse of `label`."""
    return DEFAULT if text == "/" else text


def read_schemata(fs: Resctrl, name: str) -> dict[str, dict[int, int]]:
    return schemata.parse(read_optional(fs, path_of(name, file="schemata")))


def read_group(fs: Resctrl, name: str) -> ControlGroup:
    try:
        monitors = set(fs.folders(path_of(name, file="mon_groups")))
    except FileNotFoundError:
        monitors = set()
    except PermissionError:
        if not _is_pseudo_locked(fs, name):  # Only root may list the monitoring groups of such a group.
            raise
        monitors = set()
    return ControlGroup(read_schemata(fs, name), monitors)


def group_names(fs: Resctrl) -> list[str]:
    return [DEFAULT, *sorted(set(fs.folders("")) - names.NOT_GROUPS)]


def read_tree(fs: Resctrl) -> Tree:
    return {name: read_group(fs, name) for name in group_names(fs)}


def read_tasks(fs: Resctrl, control: str, monitor: str = "") -> set[int]:
    """This is slow, as the kernel walks every thread of the machine. MPAM also lists devices, as `iommu_group:17`."""
    try:
        text = read_optional(fs, path_of(control, monitor, "tasks"))
    except PermissionError:
        if _is_pseudo_locked(fs, control):
            return set()  # Such a group can have no task, and not even root may open its file.
        raise
    return set(map(int, filter(str.isdigit, text.split())))


def _is_pseudo_locked(fs: Resctrl, name: str) -> bool:
    return read_optional(fs, path_of(name, file="mode")).startswith("pseudo-lock")
