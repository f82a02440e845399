"""Sets up the groups that a profile says another tool has, by the writes that the tool would make."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cachelet.errors import InputError
from cachelet.policy.document import quote
from cachelet.resctrl import names, schemata
from cachelet.resctrl.hardware import GroupMode, Hardware
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.tree import DEFAULT, label, path_of, read_tree, unlabel
from cachelet.sim.machine import ExistingGroup


def capture_groups(fs: Resctrl, hardware: Hardware) -> tuple[tuple[ExistingGroup, ...], list[str]]:
    """The groups that are not shareable and a narrowed default group, with a sentence for each guess."""
    tree, guesses = read_tree(fs), []
    if DEFAULT not in hardware.modes and any(map(names.is_ours, tree)):
        if tree[DEFAULT].schemata != hardware.unrestricted():
            guesses.append("the default group's limits may be cachelet's own: left out")
        tree[DEFAULT].schemata = hardware.unrestricted()
    narrowed = any(cache.foreign for cache in hardware.caches) or tree[DEFAULT].schemata != hardware.unrestricted()
    modes = {DEFAULT: "shareable"} if narrowed else {}
    modes |= {name: mode.value for name, mode in hardware.modes.items() if name in tree}
    groups = (
        ExistingGroup(label(name), mode, tuple(schemata.render(tree[name].schemata).split()))
        for name, mode in modes.items()
    )
    return tuple(groups), guesses


def make_groups(fs: Resctrl, groups: Sequence[ExistingGroup]) -> None:
    """A group in lock setup hides its masks. It comes last, so that the kernel gives it none that others hold."""
    _make(fs, [group for group in groups if group.mode != GroupMode.LOCK_SETUP])
    _make(fs, [group for group in groups if group.mode == GroupMode.LOCK_SETUP])


def _make(fs: Resctrl, groups: Sequence[ExistingGroup]) -> None:
    """A group becomes exclusive last, when the others have left its ways. A locked one gives its slot back early."""
    for group in sorted(groups, key=lambda group: (unlabel(group.name) != DEFAULT, group.mode != GroupMode.LOCKED)):
        with _explained(fs, group):
            if name := unlabel(group.name):
                fs.mkdir(name)
            if group.mode in (GroupMode.LOCK_SETUP, GroupMode.LOCKED):
                fs.write(path_of(name, file="mode"), f"{GroupMode.LOCK_SETUP}\n")
            if group.schemata:
                fs.write(path_of(name, file="schemata"), "".join(f"{line}\n" for line in group.schemata))
    for group in groups:
        with _explained(fs, group):
            fs.write(path_of(unlabel(group.name), file="mode"), f"{group.mode}\n")


@contextmanager
def _explained(fs: Resctrl, group: ExistingGroup) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        status = fs.read("info/last_cmd_status").strip()
        cause = error.strerror if status == "ok" else quote(status)
        raise InputError(f"the kernel would refuse the profile's group {quote(group.name)}: {cause}") from None
