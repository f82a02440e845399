"""Containers with keys of their own: on real containerd and the real kernel, and in the cgroups of both drivers."""

import pytest

from tests.lab.first_command import SAY_WHERE
from tests.lab.placement import NO_SWEEP, monitor, skx
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.containerd import NRI_SOCKET
from tests.support.waiting import wait_for, wait_until_equal

CONFIG = "classes: {batch: {cache: 80-100%}}\nexclusive: {max: 4ways}"
BATCH = "cachelet-class-batch"
KEYS = {"cachelet.io/cache": "3ways", "cachelet.io/exclusive": "true"}
# A start that misses its deadline is let go, by design, and a busy emulator can cause that. So there are spare names.
SIDECARS = [f"envoy-{attempt}" for attempt in range(5)]
WAIT_TO_BE_MOVED = """
for i in $(seq 200); do grep -q mon:cachelet /proc/$$/cpu_resctrl_groups && break; sleep 0.2; done
cat /proc/$$/cpu_resctrl_groups
"""


@pytest.mark.vm("skx")
@pytest.mark.usefixtures("fresh_resctrl")
def test_a_sidecar_has_its_own_group_from_its_first_command_and_across_a_restart(containerd, tmp_path):
    with Agent(tmp_path, *NO_SWEEP, config=CONFIG, nri_socket=NRI_SOCKET) as agent:
        pod = containerd.run_pod("web", KEYS | {f"cachelet.io/class.{name}": "batch" for name in SIDECARS})
        own, part = (f"cachelet-exclusive-{pod.uid}", monitor(pod)), (BATCH, f"{monitor(pod)}@envoy-0")
        app = containerd.run_container(pod, name="app")
        for name in SIDECARS:
            missed = agent.status()["counters"]["missedDeadlines"]
            sidecar = containerd.run_container(pod, SAY_WHERE, name)
            if agent.status()["counters"]["missedDeadlines"] == missed:
                break
        assert kernel.parse_membership(wait_for("its first line", lambda: containerd.output(sidecar))[0]) == part
        assert (kernel.membership(containerd.pid(app)), kernel.schemata(own[0])) == (own, skx(0x7))
        assert kernel.parse_membership(containerd.exec(sidecar, "sh", "-c", WAIT_TO_BE_MOVED)) == part

        kernel.write(f"{own[0]}/tasks", containerd.pid(sidecar))
        wait_until_equal(lambda: kernel.membership(containerd.pid(sidecar)), part)

        agent.kill()
        with kernel.recording_changes() as changes:
            agent.start()
            wait_for("the pod's report", lambda: agent.status()["pods"].get(pod.key, {}).get("inForce"))
        assert changes == set()

        containerd.stop_pod(pod)
        wait_until_equal(kernel.groups, {BATCH})
