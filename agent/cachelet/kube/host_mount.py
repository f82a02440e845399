"""`python -m cachelet.kube.host_mount [OPTIONS]`: the DaemonSet's init container, which mounts resctrl on the host.

It needs no program of the host's. It always exits with 0, because an agent without resctrl must start and say why.
"""

import ctypes
import os
import sys

import psutil  # noqa: F401  # `mount` imports it late, when the image's files are out of reach

from cachelet.errors import OperationError
from cachelet.resctrl.mount import mount
from cachelet.resctrl.port import DEFAULT_ROOT

_CLONE_NEWNS = 0x20000


def _enter_host_mounts() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    try:
        with open("/proc/1/ns/mnt", "rb") as namespace:
            if libc.setns(namespace.fileno(), _CLONE_NEWNS) != 0:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    except OSError as error:
        raise OperationError(
            f"cannot enter the host's mount namespace: {error.strerror}; mount resctrl on the host instead"
        ) from error


def main(options: str = "") -> None:
    try:
        _enter_host_mounts()
        mounted = mount(DEFAULT_ROOT, options)
    except (OperationError, OSError) as error:
        print(f"cachelet: {error}", file=sys.stderr)
    else:
        print(f"mounted resctrl on {DEFAULT_ROOT}" if mounted else f"resctrl is already mounted on {DEFAULT_ROOT}")


if __name__ == "__main__":
    main(",".join(sys.argv[1:]))
