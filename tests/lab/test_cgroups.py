"""Threads in the kernel's own cgroups, which are walked by their link counts: the host's version, and v2 in the VM."""

import subprocess
from pathlib import Path

import pytest

from cachelet.control.cgroups import Cgroups
from tests.support import kernel


def check_nested_cgroups():
    folder = kernel.cgroup_folder("/podnested")
    cgroups = [folder / path for path in ("main", "vm/machine/vcpus", "vm/emulator")]
    processes = [subprocess.Popen(["sleep", "600"]) for _ in cgroups]
    try:
        for cgroup, process in zip(cgroups, processes, strict=True):
            cgroup.mkdir(parents=True)
            (cgroup / "cgroup.procs").write_text(str(process.pid))
        assert Cgroups(Path("/sys/fs/cgroup")).threads(str(folder)) == {process.pid for process in processes}
    finally:
        for process in processes:
            process.kill()
            process.wait()
        for cgroup in sorted(folder.glob("**/"), reverse=True):
            cgroup.rmdir()


@pytest.mark.isolated
def test_nested_cgroups_on_the_host():
    check_nested_cgroups()


@pytest.mark.vm("skx")
def test_nested_cgroups_in_the_vm():
    check_nested_cgroups()
