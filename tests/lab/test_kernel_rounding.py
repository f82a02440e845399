"""Lifting a limit under mba_MBps, on a real kernel that rounds and on one that does not."""

import os

import pytest

from tests.lab.placement import NO_EXECS, NO_SWEEP, confined, skx
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.cgroup_pod import CgroupPod
from tests.support.soak import scaled
from tests.support.waiting import wait_until_equal


# No Debian source rounds any more, and building a fourth kernel is too slow for CI.
@pytest.mark.vm("skx:mba_MBps", kernel=scaled("", ("", "6.1-rounding")))
def test_a_rounded_limit_is_applied_and_no_limit_stays_no_limit(fresh_resctrl, tmp_path):
    limited, unlimited = (1910, 4294967290) if os.uname().release.startswith("6.1.") else (1907, 4294967295)
    with Agent(tmp_path, *NO_SWEEP, *NO_EXECS, config="default: {bandwidth: 2GB/s}") as agent, agent.client() as proxy:
        wait_until_equal(lambda: kernel.schemata(kernel.DEFAULT), skx(0x7FF, limited))
        with CgroupPod("web", {"cachelet.io/bandwidth": "2GB/s", "cachelet.io/cache": "3ways"}) as pod:
            pod.start(proxy)
            confined(pod, skx(0x7, limited))
            wait_until_equal(lambda: agent.status()["pods"][pod.key]["state"], "Applied")
            agent.reload("")
            wait_until_equal(lambda: kernel.schemata(kernel.DEFAULT), skx(0x7FF, unlimited))
            pod.stop(proxy)
        counters = agent.status()["counters"]
        assert (counters["errors"], counters["repairs"]["schemata"]) == (0, 0)
