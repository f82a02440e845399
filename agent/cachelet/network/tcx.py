"""Asks for the eBPF programs that are attached to a link with tcx. They show in no qdisc or filter, and in no event."""

import ctypes
import errno
import os
import struct

_BPF_SYSCALL = {"x86_64": 321, "aarch64": 280, "riscv64": 280}.get(os.uname().machine)
_BPF_PROG_QUERY, _BPF_TCX_INGRESS = 16, 46
_QUERY = struct.Struct("=II16xI36x")  # link, attach type, number of programs
_libc = ctypes.CDLL(None, use_errno=True)


def has_ingress_program(link: int) -> bool | None:
    """Returns None if the kernel does not tell us."""
    if _BPF_SYSCALL is None:
        return None
    query = ctypes.create_string_buffer(_QUERY.pack(link, _BPF_TCX_INGRESS, 0), _QUERY.size)
    if _libc.syscall(ctypes.c_long(_BPF_SYSCALL), ctypes.c_long(_BPF_PROG_QUERY), query, ctypes.c_long(_QUERY.size)):
        # A kernel before 6.6 has no tcx, and early ones with it answer ENOENT for a link without programs.
        return False if ctypes.get_errno() in (errno.EINVAL, errno.ENOENT, errno.ENODEV) else None
    return bool(_QUERY.unpack(query.raw)[2])
