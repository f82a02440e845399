"""`cachelet.io/domains: pinned` on the real kernel, with real containerd. CPUs 0-1 and 2-3 each share an L3 cache."""

import pytest

from tests.lab.placement import NO_EXECS, NO_SWEEP, confined
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.containerd import NRI_SOCKET
from tests.support.waiting import wait_until_equal

pytestmark = [pytest.mark.vm("skx"), pytest.mark.usefixtures("fresh_resctrl")]

PINNED = {"cachelet.io/cache": "3ways", "cachelet.io/exclusive": "true", "cachelet.io/domains": "pinned"}


def l3(*masks):
    return {"L3": list(masks), "MB": [100, 100]}


def test_exclusive_ways_follow_the_cpuset(containerd, tmp_path):
    with Agent(tmp_path, *NO_SWEEP, *NO_EXECS, config="exclusive: {max: 3ways}", nri_socket=NRI_SOCKET) as agent:
        db = containerd.run_pod("db", PINNED)
        app = containerd.run_container(db, resources={"cpuset_cpus": "2-3", "cpu_shares": 2048})
        containerd.run_container(db, name="proxy", resources={"cpuset_cpus": "0-1", "cpu_shares": 102})
        confined(db, l3(0x7FF, 0x7))
        assert kernel.schemata(kernel.DEFAULT) == l3(0x7FF, 0x7F8)

        # The runtime tells nobody of this, as with an update by another NRI plugin.
        (kernel.cgroup_folder(db.cgroup_parent) / app / "cpuset.cpus").write_text("0-1")
        confined(db, l3(0x7, 0x7FF))
        wait_until_equal(lambda: kernel.schemata(kernel.DEFAULT), l3(0x7F8, 0x7FF))

        cache = containerd.run_pod("cache", PINNED)
        second = containerd.run_container(cache, resources={"cpuset_cpus": "3"})
        confined(cache, l3(0x7F8, 0x7))
        confined(db, l3(0x7, 0x7F8))

        with kernel.recording_changes() as changes:
            agent.stop()
            agent.start()
            wait_until_equal(lambda: [pod["state"] for pod in agent.status()["pods"].values()], ["Applied"] * 2)
        assert changes == set()

        containerd.cri.call("UpdateContainerResources", container_id=second, linux={"cpuset_cpus": "1"})
        wait_until_equal(lambda: agent.status()["pods"][cache.key]["reason"], "NoFreeWays")
        assert "on L3 domain 0" in agent.status()["pods"][cache.key]["message"]
        confined(cache, l3(0x7F8, 0x7FF))
        confined(db, l3(0x7, 0x7FF))
