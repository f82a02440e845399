"""hack/lab/isolate on a cgroup v2 host, which the VM is."""

import subprocess
from pathlib import Path

import pytest

from tests.support.paths import ROOT

pytestmark = pytest.mark.vm("skx")

LITTER = """
mkdir /run/litter /sys/fs/cgroup/litter
sleep 3600 &
echo $! >/sys/fs/cgroup/litter/cgroup.procs
cat /sys/fs/cgroup/litter/cgroup.controllers
exit 7
"""


def test_the_command_has_controllers_and_leaves_nothing_behind():
    done = subprocess.run([ROOT / "hack/lab/isolate", "sh", "-ec", LITTER], stdout=subprocess.PIPE, text=True)
    assert done.returncode == 7
    assert {"cpu", "cpuset", "memory", "pids"} <= set(done.stdout.split())
    assert not Path("/run/litter").exists()
    assert [*Path("/sys/fs/cgroup").glob("litter"), *Path("/sys/fs/cgroup").glob("cachelet-lab-*")] == []
