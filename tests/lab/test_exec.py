"""A process that `kubectl exec` or a probe starts is born in the default group, and must be fetched from there."""

import pytest

from tests.lab.placement import NO_SWEEP, confined, koordinator, monitor, skx
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.containerd import NRI_SOCKET, OLD_RUNC

pytestmark = [pytest.mark.vm("skx"), pytest.mark.usefixtures("fresh_resctrl")]

WAIT_TO_BE_MOVED = """
for i in $(seq 200); do grep -q mon:cachelet /proc/$$/cpu_resctrl_groups && break; sleep 0.2; done
cat /proc/$$/cpu_resctrl_groups
"""


@pytest.mark.parametrize(
    ("flags", "handler"),
    [
        pytest.param((), "", id="proc connector"),
        # On cgroup v2 runc 1.4 clones straight into the cgroup, which inotify cannot see.
        pytest.param(("--exec-events", "inotify"), OLD_RUNC, id="inotify"),
    ],
)
def test_an_execd_process_joins_its_pod(containerd, tmp_path, flags, handler):
    with Agent(tmp_path, *NO_SWEEP, *flags, nri_socket=NRI_SOCKET) as agent:
        pod = containerd.run_pod("web", koordinator((0, 30), 30), handler=handler)
        container = containerd.run_container(pod)
        group = confined(pod, skx(0xF, 30))
        assert kernel.hears_the_proc_connector(agent.process.pid) == (not flags)
        for _ in range(3):  # the first might be caught by a pass that the container's start left due
            seen = containerd.exec(container, "sh", "-c", WAIT_TO_BE_MOVED)
            assert kernel.parse_membership(seen) == (group, monitor(pod))
