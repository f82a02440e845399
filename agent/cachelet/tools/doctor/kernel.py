"""Checks of the CPU, the kernel, and this process's namespace and permissions."""

import os
from collections.abc import Iterator
from pathlib import Path

from cachelet.api.doctor import Finding, Level
from cachelet.control.cgroups import Cgroups
from cachelet.resctrl.hardware import Hardware, Unit
from cachelet.resctrl.port import DEFAULT_ROOT
from cachelet.tools.doctor.host import Host

_FIRST_PID_NAMESPACE = "pid:[4026531836]"  # This number is a constant of the kernel.
_FEATURES = {  # by CPU flag, the feature's description and its name in `rdt=`
    "cat_l3": ("L3 cache allocation", "l3cat"),
    "cat_l2": ("L2 cache allocation", "l2cat"),
    "mba": ("memory bandwidth allocation", "mba"),
    "cqm_occup_llc": ("cache monitoring", "cmt"),
    "cqm_mbm_total": ("bandwidth monitoring", "mbmtotal"),
}


def missing_resctrl(host: Host, root: Path, cause: str) -> Finding:
    """Finds out why there is no resctrl at `root`."""
    flags = ", ".join(sorted(host.cpu_flags & _FEATURES.keys()))
    mounts = (line.split() for line in host.read("/proc/mounts").splitlines())
    elsewhere = next((words[1] for words in mounts if words[2:3] == ["resctrl"]), None)
    message = f"{root}: {cause}"
    if elsewhere:
        remedy = f"The host has it at {elsewhere}. Give that as --resctrl-root, or bind it into this container."
    elif not str(root).endswith(str(DEFAULT_ROOT)):
        remedy = "Check --resctrl-root, or mount a fake there with `cachelet sim mount`."
    elif "resctrl" in host.read("/proc/filesystems").split():
        remedy = "Run `cachelet mount` on the host."
    elif flags:
        message = f"the CPU has {flags}, but the kernel offers no resctrl"
        remedy = "Boot a kernel built with CONFIG_X86_CPU_RESCTRL, and with no rdt=! option."
    elif "hypervisor" in host.cpu_flags:
        message = "this is a virtual machine, and its hypervisor hides cache and bandwidth control"
        remedy = "Use a bare-metal node. To try cachelet here, run `cachelet demo`."
    else:
        message = "the kernel offers no resctrl, and the CPU shows no Intel RDT or AMD PQoS"
        remedy = "Look for RDT, PQoS or MPAM in the firmware's settings. On Arm the kernel needs its MPAM driver."
    return Finding("resctrl", Level.PROBLEM, message, remedy)


def features(host: Host, hardware: Hardware) -> Iterator[Finding]:
    """Compares the CPU's flags with the mount. The kernel still shows the flag of a feature that it has turned off."""
    present = {
        "cat_l3": bool(hardware.level("L3")),
        "cat_l2": bool(hardware.level("L2")),
        "mba": bool(hardware.bandwidth),
        "cqm_occup_llc": "llc_occupancy" in hardware.counters,
        "cqm_mbm_total": "mbm_total_bytes" in hardware.counters,
    }
    missing = [flag for flag in _FEATURES if flag in host.cpu_flags and not present[flag]]
    for flag in missing:
        what, option = _FEATURES[flag]
        if f"!{option}" in host.rdt_options:
            remedy = f"Take !{option} out of rdt= on the kernel's command line, and reboot."
        elif option in host.rdt_options:
            remedy = f"rdt={option} is set already, so the kernel may be too old for it. Read `dmesg | grep resctrl`."
        else:
            where = "Skylake-SP and Cascade Lake" if flag == "cat_l3" else "some models"
            remedy = f"Linux turns it off on {where}, for errata. Add rdt={option} to its command line, and reboot."
        level = Level.PROBLEM if flag == "cat_l3" else Level.WARNING
        yield Finding("cpu-flags", level, f"the CPU has {what} ({flag}), but the mount does not", remedy)
    if not present["cat_l3"] and "cat_l3" not in missing:
        intel = hardware.bandwidth and hardware.bandwidth.unit is not Unit.EIGHTHS
        remedy = "On Skylake-SP and Cascade Lake, boot with rdt=l3cat. Otherwise use" if intel else "Use"
        message = "the mount has no L3 cache allocation, so pods that ask for cache are Degraded"
        yield Finding("cpu-flags", Level.WARNING, message, f"{remedy} other nodes for such pods.")
    elif not host.cpu_flags & _FEATURES.keys():
        yield Finding("cpu-flags", Level.SKIPPED, "the CPU shows no flags to compare, as on Arm or with a fake resctrl")
    elif not missing:
        yield Finding("cpu-flags", Level.OK, "the mount has all that the CPU offers")


def pid_namespace(is_kernel_mount: bool) -> Finding:
    if os.readlink("/proc/self/ns/pid") == _FIRST_PID_NAMESPACE:
        return Finding("pid-namespace", Level.OK, "this is the host's")
    return Finding(
        "pid-namespace",
        Level.PROBLEM if is_kernel_mount else Level.WARNING,
        "this is not the host's, so an agent here cannot see or move other containers' threads",
        "Run on the host, or give the agent's pod hostPID: true.",
    )


def permissions(root: Path, is_kernel_mount: bool) -> Finding:
    if os.statvfs(root).f_flag & os.ST_RDONLY:
        return Finding("permissions", Level.PROBLEM, f"{root} is mounted read-only", "Mount it for writing.")
    if not os.access(root, os.W_OK) or (is_kernel_mount and os.geteuid() != 0):
        message = f"user {os.geteuid()} may not make groups in {root}, or move other users' threads"
        return Finding("permissions", Level.PROBLEM, message, "Run the agent, and this check, as root.")
    return Finding("permissions", Level.OK, f"{root} can be written")


def cgroups(root: Path) -> Finding:
    if not Cgroups(root).is_plain_tree():
        return Finding("cgroups", Level.OK, f"{root} is the kernel's")
    message = f"{root} is no cgroup mount, so only the pods of `cachelet debug` are found"
    return Finding("cgroups", Level.WARNING, message, "For real pods, give the host's /sys/fs/cgroup as --cgroup-root.")
