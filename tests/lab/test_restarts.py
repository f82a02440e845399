"""The agent and the runtime come and go on the real kernel, and the node ends up right."""

import signal

import pytest

from tests.lab.placement import NO_EXECS, NO_SWEEP, confined, group_of, groups_for, koordinator, monitor, skx
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.cgroup_pod import CgroupPod
from tests.support.containerd import NRI_SOCKET
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = [pytest.mark.vm("skx"), pytest.mark.usefixtures("fresh_resctrl")]

LOW, LOW_GRANTED = koordinator((0, 30), 30), skx(0xF, 30)
MIDDLE, MIDDLE_GRANTED = koordinator((20, 80), 50), skx(0x1F8, 50)
HIGH, HIGH_GRANTED = koordinator((50, 100), 100), skx(0x7C0)


def identity(group: str) -> int:
    """Differs after a group was removed and made again, which loses its counters."""
    return (kernel.RESCTRL / group).stat().st_ino


def test_pods_that_came_and_went_after_kill_9_are_put_right(containerd, tmp_path):
    (kernel.RESCTRL / "COS1").mkdir()
    with Agent(tmp_path, *NO_SWEEP, *NO_EXECS, nri_socket=NRI_SOCKET) as agent:
        stays, goes = containerd.run_pod("stays", LOW), containerd.run_pod("goes", MIDDLE)
        confined(stays, LOW_GRANTED)
        confined(goes, MIDDLE_GRANTED)
        kept = {group: identity(group) for group in {"COS1", *groups_for(stays)}}

        agent.kill()
        containerd.remove_pod(goes)
        containerd.run_container(stays)
        comes = containerd.run_pod("comes", HIGH)
        assert (group_of(stays), group_of(comes)) == (None, None)

        agent.start()
        confined(stays, LOW_GRANTED)
        confined(comes, HIGH_GRANTED)
        wait_until_equal(kernel.groups, {"COS1", *groups_for(stays, comes)})
        assert {group: identity(group) for group in kept} == kept


def test_a_restart_on_a_correct_node_writes_nothing_and_exit_removes_nothing(containerd, tmp_path):
    config = "classes: {batch: {cache: 2ways}}\ndefault: {bandwidth: 90%}\nexclusive: {max: 50%}"
    with Agent(tmp_path, *NO_SWEEP, *NO_EXECS, config=config, nri_socket=NRI_SOCKET) as agent:
        requests = {
            "plain": {},
            "classed": {"cachelet.io/class": "batch"},
            "shared": {"cachelet.io/cache": "4ways"},
            "exclusive": {"cachelet.io/cache": "2ways", "cachelet.io/exclusive": "true"},
        }
        plain, classed, shared, exclusive = (containerd.run_pod(*request) for request in requests.items())
        confined(exclusive, skx(0x3, 90))
        confined(plain, skx(0x7FC, 90))
        confined(classed, skx(0xC))
        group = confined(shared, skx(0x3C, 90))

        agent.kill()
        with kernel.recording_changes() as changes:
            agent.start()
            # Once this is mended the new agent has been over the node, and it shows that the recorder hears.
            kernel.write(f"{group}/schemata", "MB:0=10")
            confined(shared, skx(0x3C, 90))
            writes = wait_for("the repair to be counted", lambda: agent.status()["counters"]["writes"])
            assert agent.stop() == 0
        assert changes == {f"{group}/schemata"}
        assert writes == 1


def test_groups_that_a_restarting_containerd_wiped_are_restored(containerd, tmp_path):
    # With an RDT config of its own, containerd removes the control groups that the config does not name.
    (tmp_path / "rdt.yaml").write_text("partitions: {}\n")
    with_rdt = f'[plugins."io.containerd.service.v1.tasks-service"]\nrdt_config_file = "{tmp_path}/rdt.yaml"\n'
    with Agent(tmp_path, *NO_SWEEP, *NO_EXECS, nri_socket=NRI_SOCKET) as agent:
        old = containerd.run_pod("old", LOW)
        containerd.run_container(old)
        confined(old, LOW_GRANTED)

        agent.process.send_signal(signal.SIGSTOP)  # holds the gap open
        containerd.stop()
        containerd.start(with_rdt)
        assert kernel.control_groups() == set()
        new = containerd.run_pod("new", HIGH)
        containerd.run_container(new)
        agent.process.send_signal(signal.SIGCONT)

        confined(old, LOW_GRANTED)
        confined(new, HIGH_GRANTED)
        wait_until_equal(kernel.groups, groups_for(old, new))


def test_a_pod_lives_over_grpc_across_a_restart(tmp_path):
    with (
        Agent(tmp_path, "--sweep-interval", "1", *NO_EXECS) as agent,
        CgroupPod("stays", LOW) as stays,
        CgroupPod("goes", MIDDLE) as goes,
    ):
        with agent.client() as proxy:
            stays.start(proxy)
            goes.start(proxy)
        group = confined(stays, LOW_GRANTED)
        confined(goes, MIDDLE_GRANTED)
        own = f"{group}/mon_groups/{monitor(stays)}"
        before = identity(own)

        agent.kill()
        goes.vanish()
        agent.start()

        # The proxy has no list of pods to give, so the agent must tell the living from the gone by itself.
        wait_until_equal(kernel.groups, {group, own})
        assert confined(stays, LOW_GRANTED) == group
        with agent.client() as proxy:
            stays.add_container(proxy, "sidecar")
            assert confined(stays, LOW_GRANTED) == group
            assert identity(own) == before
            stays.stop(proxy)
        wait_until_equal(kernel.groups, set())
