"""Mounts resctrl, and explains why a node cannot have it."""

import ctypes
import errno
import os
from pathlib import Path

from cachelet.errors import OperationError
from cachelet.resctrl.port import DEFAULT_ROOT
from cachelet.resctrl.real import RealResctrl

NO_SUPPORT = (
    "this kernel offers no resctrl: the CPU lacks Intel RDT, AMD PQoS and Arm MPAM, a hypervisor hides them, "
    "or the kernel was built without it"
)


def kernel_has_resctrl() -> bool:
    return "resctrl" in Path("/proc/filesystems").read_text().split()


def explain_absence(root: Path, cause: str) -> str:
    is_host_mount = str(root).endswith(str(DEFAULT_ROOT))  # A container sees it below some folder.
    if is_host_mount and not kernel_has_resctrl():
        return NO_SUPPORT
    is_unmounted = is_host_mount and not os.path.isdir(root / "info")
    return f"{root}: {cause}" + ("; run `cachelet mount` on the host" if is_unmounted else "")


def mount(root: Path, options: str = "") -> bool:
    """Mounts resctrl unless it is mounted. Returns whether it did."""
    if (root / "info").is_dir() or RealResctrl(root).is_kernel_mount():
        return False
    if not kernel_has_resctrl():
        raise OperationError(NO_SUPPORT)
    if os.geteuid() != 0:
        raise OperationError("mounting resctrl needs root")
    try:
        private = os.stat("/proc/self/ns/mnt").st_ino != os.stat("/proc/1/ns/mnt").st_ino
    except OSError as error:
        raise OperationError(f"cannot tell whether this is the host's mount namespace: {error}") from error
    if private:
        raise OperationError(
            "this is not the host's mount namespace, and a private mount would erase every group when it ends; "
            "run the command on the host"
        )
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mount(b"resctrl", os.fsencode(root), b"resctrl", ctypes.c_ulong(0), options.encode()) != 0:
        code = ctypes.get_errno()
        hint = {
            errno.EBUSY: "it is mounted elsewhere; bind that mount here, or pass it as --resctrl-root",
            errno.EINVAL: f"this machine does not support the options {options!r}",
        }.get(code, os.strerror(code))
        raise OperationError(f"cannot mount resctrl on {root}: {hint}")
    return True
