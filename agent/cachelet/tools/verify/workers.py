"""The processes that load the memory: one pinned to each CPU, and idle between trials."""

import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from cachelet.errors import OperationError
from cachelet.policy.units import format_bytes
from cachelet.resctrl.sysfs import Cpu

_SCRIPT = Path(__file__).with_name("worker_main.py")
_CACHE_MULTIPLE = 4  # Buffers are this many times the L3, so that the copies reach memory.
_SMALLEST_BUFFER = 16 << 20
_INTERPRETER_BYTES = 8 << 20
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Worker:
    cpu: Cpu
    leads: bool  # One worker of each L3 has a buffer that overflows the cache by itself.
    process: "subprocess.Popen[bytes]"


class Work(NamedTuple):
    bytes: int
    seconds: float
    cpu_seconds: float


@contextmanager
def started(cpus: Sequence[Cpu]) -> Iterator[list[Worker]]:
    usable = [cpu for cpu in cpus if cpu.number in os.sched_getaffinity(0)]
    # The first CPUs take most of a node's interrupts, so the last of each L3 leads.
    leaders = {cpu.domain: cpu for cpu in usable}.values()
    sharers = Counter(cpu.domain for cpu in usable)
    sizes = {
        cpu: max(_SMALLEST_BUFFER, _CACHE_MULTIPLE * cpu.cache_bytes // (1 if cpu in leaders else sharers[cpu.domain]))
        for cpu in usable
    }
    _check_memory(sum(sizes.values()) + _INTERPRETER_BYTES * len(sizes))
    with ExitStack() as stack:
        workers = []
        for cpu, size in sizes.items():
            command = [sys.executable, "-I", "-S", str(_SCRIPT), str(cpu.number), str(size)]
            pipe = subprocess.PIPE
            # In a session of its own, Ctrl-C reaches only the parent, which ends it.
            process = subprocess.Popen(command, 0, None, pipe, pipe, subprocess.DEVNULL, start_new_session=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            workers.append(Worker(cpu, cpu in leaders, process))
        for worker in workers:
            _answer(worker)
        yield workers


def run(workers: Sequence[Worker], seconds: float) -> list[Work]:
    start = time.monotonic()
    for worker in workers:
        assert worker.process.stdin
        with suppress(BrokenPipeError):  # Its missing answer is reported below.
            worker.process.stdin.write(f"{start + seconds}\n".encode())
    return [Work(int(moved), float(end) - start, float(used)) for moved, end, used in map(_answer, workers)]


def _answer(worker: Worker) -> list[bytes]:
    assert worker.process.stdout
    # An answer is one short write, which a pipe never splits.
    if words := worker.process.stdout.read(256).split():
        return words
    status = worker.process.wait()
    cause = f"was killed by signal {-status}, perhaps for lack of memory" if status < 0 else f"exited with {status}"
    raise OperationError(f"the worker on CPU {worker.cpu.number} {cause}")


def _check_memory(needed: int) -> None:
    available = psutil.virtual_memory().available
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            available = min(available, int(Path(file).read_text()))
    if needed > available / 2:
        raise OperationError(
            f"the work needs {format_bytes(needed)} of memory, which is over half of the {format_bytes(available)} "
            "available here; free some, or run it outside a container with a memory limit"
        )
