"""Mounts the simulator where resctrl would be, so that a test can read the tree instead of asking the agent."""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from tests.lab.placement import AnyPod, monitor
from tests.support import kernel
from tests.support.needs import need
from tests.support.places import inside
from tests.support.waiting import wait_for, wait_until_equal


@contextlib.contextmanager
def mounted(profile: str) -> Iterator[None]:
    assert inside(), "mounting over resctrl needs a test marked `isolated`"
    need(Path("/dev/fuse").exists() and shutil.which("fusermount3"), "needs fuse3")
    with subprocess.Popen(
        [sys.executable, "-m", "cachelet", "sim", "mount", "--profile", profile, kernel.RESCTRL]
    ) as sim:
        try:
            wait_for("the mount", lambda: (kernel.RESCTRL / "info").exists() or sim.poll() is not None)
            assert sim.poll() is None, "the simulator could not be mounted"
            yield
        finally:
            sim.terminate()


def wait_for_masks(masks: Mapping[AnyPod, int]) -> None:
    """Waits until the tree has only these pods, every thread in its pod's monitoring group, under this L3 mask."""
    __tracebackhide__ = True

    def differences() -> object:
        try:
            monitors = [Path(group) for group in kernel.monitoring_groups()]
            found = [
                (group.name, kernel.schemata(str(group.parent.parent)), kernel.tasks(str(group))) for group in monitors
            ]
            spare = kernel.control_groups() - {group.parts[0] for group in monitors}
        except OSError as error:  # a group went while it was being read
            return error
        actual = sorted((name, schemata and schemata["L3"], sorted(tasks)) for name, schemata, tasks in found)
        wanted = sorted((monitor(pod), [masks[pod]] * 2, sorted(kernel.threads(pod.cgroup_parent))) for pod in masks)
        return None if actual == wanted and not spare else {"pods": actual, "should be": wanted, "spare groups": spare}

    wait_until_equal(differences, None)
