"""The guard's loop, closed through Linux 7.2 and containerd. The counters are invented: each CPU moves 1 GB/s."""

import os
from pathlib import Path

import pytest

from tests.support import kernel
from tests.support.agent import Agent
from tests.support.containerd import NRI_SOCKET
from tests.support.waiting import wait_for, wait_until_equal

THROTTLE = Path("/sys/module/fake_rdt/parameters/throttle")
GROUP = "cachelet-class-batch"
# An idle CPU moves its 1 GB/s too, in the default group. That group's least limit leaves a socket at 0.2 GB/s or less.
LEAST = {"skx": "10%", "amd": "125MB/s"}
CLASSES = "classes: {batch: {cache: 50%, bandwidth: 100%}}"
# Even an idle socket is above this low mark, so nothing is released until the test raises it.
GUARD = "guard: {capacity: 1GB/s, high: 75%, low: 1%, throttle: [{class: batch}]}"
HOG = "cd /shared; touch started; until [ -e busy ]; do sleep 1; done; while [ -e busy ]; do :; done; sleep 3600"


@pytest.fixture
def traffic_obeys_limits():
    THROTTLE.write_text("1")
    yield
    THROTTLE.write_text("0")


@pytest.mark.vm("skx", "amd", kernel="7.2")
@pytest.mark.usefixtures("traffic_obeys_limits")
def test_a_hog_is_throttled_on_its_socket_and_the_next_agent_releases_it(containerd, fresh_resctrl, machine, tmp_path):
    unguarded, last_cpu = f"{CLASSES}\ndefault: {{bandwidth: {LEAST[machine]}}}", max(os.sched_getaffinity(0))

    def limits():
        return kernel.schemata(GROUP)["MB"]

    def last_socket():
        return list(agent.status()["guard"]["sockets"].values())[-1]

    def is_held_below_high():
        socket = last_socket()
        return socket["caps"] and socket.get("bytesPerSecond", 1e9) < 0.75e9

    with Agent(tmp_path, config=unguarded, nri_socket=NRI_SOCKET) as agent:
        unlimited, pod = limits(), containerd.run_pod("hog", {"cachelet.io/class": "batch"})
        busy = tmp_path / "busy"
        containerd.run_container(
            pod, ("sh", "-c", HOG), mounts={"/shared": tmp_path}, resources={"cpuset_cpus": str(last_cpu)}
        )
        # The guard starts only now, as it would rightly cap the other socket if the pod's own start ran there.
        wait_for("the container's first command", (tmp_path / "started").exists)
        agent.reload(f"{unguarded}\n{GUARD}")
        wait_for("the guard", lambda: "guard" in agent.status())
        busy.touch()
        wait_for("the traffic to fall below the high mark", is_held_below_high)
        assert (limits()[0], limits()[-1] < unlimited[-1]) == (unlimited[0], True)
        assert agent.status()["pods"]["default/hog"]["state"] == "Applied"

        busy.unlink()  # Under emulation, an agent takes minutes to start beside a busy CPU.
        agent.kill()
        capped = limits()
        agent.start()
        wait_for("the next agent to resume", lambda: "guard" in agent.status() and is_held_below_high())
        assert limits() == capped != unlimited

        agent.reload(f"{unguarded}\n{GUARD.replace('low: 1%', 'low: 50%')}")
        wait_until_equal(limits, unlimited)
