"""Our model of how koordlet works, not koordlet: python -m bench.poller RESCTRL CGROUP...

Every 10 s, for each pod, it reads the cgroups' threads and the group's `tasks`, and writes what is missing, one id to
a write. It reads each control group's schemata too. It prints a line after each pass.
"""

import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cachelet.files import read_text

PERIOD = 10.0
GROUPS = 6
_MASK = "L3:0=000f;1=000f"


def group_of(number: int) -> str:
    return f"g{number % GROUPS}/mon_groups/p{number}"


def threads_in(cgroup: str) -> set[str]:
    name = "cgroup.threads" if os.path.exists(f"{cgroup}/cgroup.threads") else "tasks"
    return {tid for folder, _, _ in os.walk(cgroup) for tid in read_text(f"{folder}/{name}").split()}


def write_each(path: str, tids: Iterable[str]) -> None:
    fd = os.open(path, os.O_WRONLY)
    for tid in tids:
        with suppress(ProcessLookupError):
            os.write(fd, tid.encode())
    os.close(fd)


def _one_pass(root: str, cgroups: list[str]) -> None:
    for number in range(GROUPS):
        if _MASK not in read_text(path := f"{root}/g{number}/schemata"):
            Path(path).write_text(f"{_MASK}\n")
    for number, cgroup in enumerate(cgroups):
        tasks = f"{root}/{group_of(number)}/tasks"
        if missing := threads_in(cgroup) - set(read_text(tasks).split()):
            write_each(f"{root}/g{number % GROUPS}/tasks", missing)
            write_each(tasks, missing)


def main(root: str, *cgroups: str) -> None:
    for number in range(len(cgroups)):
        os.makedirs(f"{root}/{group_of(number)}")
    while True:
        _one_pass(root, list(cgroups))
        print(flush=True)
        time.sleep(PERIOD - time.monotonic() % PERIOD)


if __name__ == "__main__":
    main(*sys.argv[1:])
