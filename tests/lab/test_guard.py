"""The guard's loop, closed through Linux 7.2 and containerd. The counters are invented: a busy CPU moves 1 GB/s."""

import os
from pathlib import Path

import pytest

from tests.support import kernel
from tests.support.agent import Agent
from tests.support.containerd import NRI_SOCKET
from tests.support.waiting import wait_for, wait_until_equal

THROTTLE = Path("/sys/module/fake_rdt/parameters/throttle")
GROUP = "cachelet-class-batch"
CONFIG = """
classes: {batch: {cache: 50%}}
guard: {capacity: 1GB/s, high: 60%, low: 20%, throttle: [{class: batch}]}
"""


@pytest.fixture
def last_cpu():
    """The agent inherits our affinity, which keeps its own traffic off that CPU's socket."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cpus)[:2])
    THROTTLE.write_text("1")
    yield max(cpus)
    THROTTLE.write_text("0")
    os.sched_setaffinity(0, cpus)


@pytest.mark.vm("skx", "amd", kernel="7.2")
def test_a_hog_is_throttled_on_its_socket_through_a_kill_until_it_ends(containerd, fresh_resctrl, last_cpu, tmp_path):
    def limits():
        return kernel.schemata(GROUP)["MB"]

    def last_socket():
        return list(agent.status()["guard"]["sockets"].values())[-1]

    def is_held_below_high():
        socket = last_socket()
        return socket["caps"] and socket.get("bytesPerSecond", 1e9) < 0.6e9

    with Agent(tmp_path, config=CONFIG, nri_socket=NRI_SOCKET) as agent:
        unlimited, pod = limits(), containerd.run_pod("hog", {"cachelet.io/class": "batch"})
        busy = tmp_path / "busy"
        busy.touch()
        script = "while [ -e /shared/busy ]; do :; done; sleep 3600"
        containerd.run_container(
            pod, ("sh", "-c", script), mounts={"/shared": tmp_path}, resources={"cpuset_cpus": str(last_cpu)}
        )
        wait_for("the traffic to fall below the high mark", is_held_below_high)
        assert (limits()[0], limits()[-1] < unlimited[-1]) == (unlimited[0], True)

        agent.kill()
        capped = limits()[-1]
        agent.start()
        wait_for("the next agent to hold the traffic down", lambda: "guard" in agent.status() and is_held_below_high())
        assert capped < unlimited[-1] > limits()[-1]
        assert agent.status()["pods"]["default/hog"]["state"] == "Applied"

        busy.unlink()
        wait_for("a release", lambda: limits()[-1] > capped)
        agent.reload("classes: {batch: {cache: 50%}}")
        wait_until_equal(limits, unlimited)
