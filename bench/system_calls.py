"""Counts this process's system calls with strace."""

import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

_MARK = "/cachelet-bench-mark"


def count(action: Callable[[], object]) -> int:
    """How many system calls this thread makes in `action`."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace")
        with subprocess.Popen(["strace", "-o", trace, "-p", str(os.getpid())], stderr=subprocess.PIPE) as strace:
            assert strace.stderr
            assert b"attached" in (line := strace.stderr.readline()), line
            try:
                os.access(_MARK, os.F_OK)
                action()
                os.access(_MARK, os.F_OK)
            finally:
                strace.terminate()
        first, last = (number for number, line in enumerate(trace.read_text().splitlines()) if _MARK in line)
    return last - first - 1
