"""The runtime proxy's hooks, with real processes in real cgroups, on the simulator."""

from dataclasses import replace

import pytest

from tests.lab.placement import NO_SWEEP, koordinator
from tests.lab.simulated import wait_for_masks
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.cgroup_pod import THREADS, CgroupPod

pytestmark = [pytest.mark.isolated, pytest.mark.usefixtures("simulated_skx")]


def test_a_pods_whole_life(tmp_path):
    with (
        Agent(tmp_path, *NO_SWEEP) as agent,
        agent.client() as proxy,
        CgroupPod("web", koordinator((20, 80), 30)) as web,
        CgroupPod("job", koordinator((0, 30), 30)) as job,
    ):
        web.start(proxy)
        wait_for_masks({web: 0x1F8})

        job.start(proxy)
        web.add_container(proxy, "sidecar")
        assert len(kernel.threads(web.cgroup_parent)) == 2 * THREADS
        wait_for_masks({web: 0x1F8, job: 0xF})

        web.stop(proxy)
        wait_for_masks({job: 0xF})
        job.stop(proxy)
        wait_for_masks({})


def test_stops_for_old_and_failed_sandboxes_keep_the_running_pod(tmp_path):
    with (
        Agent(tmp_path, *NO_SWEEP) as agent,
        agent.client() as proxy,
        CgroupPod("web", koordinator((20, 80), 30)) as web,
        CgroupPod("later", koordinator((0, 30), 30)) as later,
    ):
        proxy.run_sandbox(web.pod)  # This one fails, and its stop comes once the next is running.
        web.start(proxy)
        proxy.stop_sandbox(web.pod)
        proxy.stop_sandbox(replace(web.pod, cgroup_parent=""))  # as after the proxy's restart
        later.start(proxy)
        wait_for_masks({web: 0x1F8, later: 0xF})

        web.vanish()
        wait_for_masks({later: 0xF})
