"""The optional capabilities. They are looked up and not tried, as a seccomp filter may punish the attempt."""

import re
from pathlib import Path

_SYS_ADMIN, _BPF = 1 << 21, 1 << 39


def may_enter_namespaces() -> bool:
    return bool(_effective() & _SYS_ADMIN)


def may_query_programs() -> bool:
    """The kernel asks only for CAP_NET_ADMIN, but the runtimes' seccomp profile allows bpf(2) only with these."""
    return bool(_effective() & (_SYS_ADMIN | _BPF))


def _effective() -> int:
    found = re.search(rb"^CapEff:\s*(\w+)", Path("/proc/thread-self/status").read_bytes(), re.MULTILINE)
    return int(found[1], 16) if found else 0
