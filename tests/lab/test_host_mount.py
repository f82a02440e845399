"""The DaemonSet's init container on the real kernel: its command and capabilities, in a private mount namespace."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import kernel
from tests.support.paths import ROOT

pytestmark = pytest.mark.vm("skx")


def init_container(options):
    objects = yaml.safe_load_all((ROOT / "deploy/manifests.yaml").read_text())
    (spec,) = next(o for o in objects if o["kind"] == "DaemonSet")["spec"]["template"]["spec"]["initContainers"]
    capabilities = "".join(f",+{name.lower()}" for name in spec["securityContext"]["capabilities"]["add"])
    confined = ("unshare", "--mount", "setpriv", f"--bounding-set=-all{capabilities}")
    done = subprocess.run([*confined, sys.executable, *spec["command"][1:-1], options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def unmounted():
    subprocess.run(["umount", kernel.RESCTRL], check=True)
    yield
    subprocess.run(["umount", "--quiet", kernel.RESCTRL])
    subprocess.run(["mount", "-t", "resctrl", "resctrl", kernel.RESCTRL], check=True)


def test_it_mounts_on_the_host_and_a_failure_stops_no_agent(unmounted):
    assert "does not support the options 'cdpl2'" in init_container("cdpl2")
    assert init_container("cdp") == "mounted resctrl on /sys/fs/resctrl\n"
    assert "resctrl" in Path("/proc/1/mounts").read_text()
    assert "L3CODE" in kernel.schemata(kernel.DEFAULT)
