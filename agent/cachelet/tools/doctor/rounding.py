"""Checks of what this kernel does differently: its rounding, the names of its lines, and what it is too old for."""

from collections.abc import Iterator

from cachelet.api.doctor import Finding, Level
from cachelet.resctrl import release, schemata
from cachelet.resctrl.hardware import REMOUNT, Hardware, Unit, read_optional
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.schemata import BANDWIDTH
from cachelet.resctrl.tree import Tree, label


def check(fs: Resctrl, hardware: Hardware, tree: Tree, kernel_release: str) -> Iterator[Finding]:
    if release.lacks_rename(kernel_release):
        message = f"Linux {kernel_release} may lack the rename of monitoring groups and lists in `tasks`"
        yield Finding("kernel", Level.OK, f"{message}; a pod that changes groups then starts its counters again")
    if renamed := schemata.renamed_lines(read_optional(fs, "schemata")):
        message = f"mount options have renamed the lines {', '.join(renamed)}, so those resources are not used"
        yield Finding("kernel", Level.WARNING, message, f"{REMOUNT[0].upper()}{REMOUNT[1:]}.")
    if not (bandwidth := hardware.bandwidth) or bandwidth.unit is not Unit.MIBPS:
        return
    step = bandwidth.kernel_step
    if release.rounds_mibps(kernel_release):
        message = f"under mba_MBps, Linux {kernel_release} may round a limit up to a multiple of {step} MiB/s"
        yield Finding("rounding", Level.OK, f"{message}, which is allowed for")
    highest = schemata.UNLIMITED_MIBPS // step * step
    overflowed = highest + step - 2**32
    for name, group in tree.items():
        if overflowed and overflowed in group.schemata.get(BANDWIDTH, {}).values():
            yield Finding(
                "rounding",
                Level.WARNING if name else Level.PROBLEM,
                f"the group {label(name)} has {overflowed} MiB/s, which is what older kernels make of no limit",
                f"Unless that is meant, write {highest} for each domain of its MB line.",
            )
