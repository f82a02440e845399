"""Small real eBPF programs, attached as a CNI would attach them. For tests marked `isolated`."""

import ctypes
import os
import socket
import struct
from contextlib import contextmanager

from pyroute2 import IPRoute

from tests.support.needs import need
from tests.support.places import inside

NEXT, PASS, DROP = -1, 0, 2
INGRESS, EGRESS = "ffff:fff2", "ffff:fff3"

_LOAD, _ATTACH, _DETACH = 5, 8, 9
_SCHED_CLS, _TCX_INGRESS, _REDIRECT_PEER = 3, 46, 155
_MOVE, _CALL, _EXIT = 0xB7, 0x85, 0x95
_DAC_OVERRIDE, _NET_ADMIN, _SYS_PTRACE = 1 << 1, 1 << 12, 1 << 19
_libc = ctypes.CDLL(None, use_errno=True)


def _instruction(code: int, register: int = 0, value: int = 0) -> bytes:
    return struct.pack("=BBhi", code, register, 0, value)


def verdict(value: int) -> bytes:
    return _instruction(_MOVE, 0, value) + _instruction(_EXIT)


def redirect_peer(link: str) -> bytes:
    arguments = _instruction(_MOVE, 1, socket.if_nametoindex(link)) + _instruction(_MOVE, 2, 0)
    return arguments + _instruction(_CALL, 0, _REDIRECT_PEER) + _instruction(_EXIT)


def _bpf(command: int, attributes: bytes) -> int:
    assert inside(), "programs may be attached only in a test marked `isolated`"
    result = _libc.syscall(321, command, ctypes.create_string_buffer(attributes, 128), 128)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


@contextmanager
def _loaded(program: bytes):
    code, licence = ctypes.create_string_buffer(program), ctypes.create_string_buffer(b"")
    fd = _bpf(_LOAD, struct.pack("=IIQQ", _SCHED_CLS, len(program) // 8, *map(ctypes.addressof, (code, licence))))
    try:
        yield fd
    finally:
        os.close(fd)


@contextmanager
def tcx(link: str, program: bytes):
    need(tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 7), "needs Linux 6.7, for tcx and veth's counters")
    with _loaded(program) as fd:
        target = struct.pack("=III", socket.if_nametoindex(link), fd, _TCX_INGRESS)
        _bpf(_ATTACH, target)
        yield
        _bpf(_DETACH, target)


def add_filter(link: str, program: bytes, parent: str = INGRESS, priority: int = 0) -> None:
    """The link must have a clsact qdisc. Without a priority, the kernel chooses one."""
    with _loaded(program) as fd, IPRoute() as route:
        index = socket.if_nametoindex(link)
        route.tc("add-filter", "bpf", index, ":1", fd=fd, name="cni", parent=parent, prio=priority, direct_action=True)


@contextmanager
def default_capabilities():
    """Leaves this thread the capabilities that the chart and the systemd unit give the agent."""
    header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert _libc.capget(header, sets) == 0
    fewer = (ctypes.c_uint32 * 6)(_DAC_OVERRIDE | _NET_ADMIN | _SYS_PTRACE, *sets[1:3], 0, *sets[4:])
    assert _libc.capset(header, fewer) == 0
    try:
        yield
    finally:
        assert _libc.capset(header, sets) == 0
