"""One agent, real containerd and the real kernel: pods are confined from the start, and stay so."""

import pytest

from tests.lab.first_command import assert_confined_for_life, first_words
from tests.lab.placement import NO_SWEEP, confined, groups_for, koordinator, monitor, skx
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.containerd import CRUN, NRI_SOCKET
from tests.support.places import KERNELS
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = [pytest.mark.vm("skx"), pytest.mark.usefixtures("agent")]

REQUEST, GRANTED = koordinator((20, 80), 25), skx(0x1F8, 30)


@pytest.fixture(scope="module")
def agent(_containerd, tmp_path_factory):
    kernel.reset()
    with Agent(tmp_path_factory.mktemp("agent"), *NO_SWEEP, nri_socket=NRI_SOCKET) as agent:
        yield agent


@pytest.mark.vm("skx", kernel=KERNELS)
def test_a_pod_is_in_its_group_from_its_first_command_until_it_goes(containerd, agent):
    assert_confined_for_life(containerd, agent.status, skx(0xF, 30))


@pytest.mark.vm("amd")
def test_so_is_a_pod_on_amd(containerd, agent):
    assert_confined_for_life(containerd, agent.status, {"L3": [0x1F] * 4, "MB": [48] * 4})


def test_so_is_a_pod_of_crun(containerd, agent):
    assert_confined_for_life(containerd, agent.status, skx(0xF, 30), CRUN)


def test_equal_pods_share_a_group_that_goes_with_the_last(containerd):
    first, second = containerd.run_pod("first", REQUEST), containerd.run_pod("second", koordinator((20, 80), 30))
    assert confined(first, GRANTED) == confined(second, GRANTED)

    containerd.remove_pod(first)
    wait_until_equal(kernel.groups, groups_for(second))
    confined(second, GRANTED)

    containerd.remove_pod(second)
    wait_until_equal(kernel.groups, set())


def test_a_pod_with_a_malformed_annotation_starts_and_is_only_monitored(containerd, agent):
    pod = containerd.run_pod("typo", koordinator((80, 20), 30))
    assert first_words(containerd, agent.status, pod, "main") == (kernel.DEFAULT, monitor(pod))
    outcome = agent.status()["pods"][pod.key]
    assert outcome["state"] == "Rejected"
    assert "range" in outcome["message"]


def move_to_the_default_group(monitoring_group, pid):
    target = monitoring_group.partition("/")[2]
    if kernel.renames_monitoring_groups():
        (kernel.RESCTRL / monitoring_group).rename(kernel.RESCTRL / target)
        return
    with kernel.locked():  # The agent must not repair one step before the next is made.
        (kernel.RESCTRL / monitoring_group).rmdir()
        (kernel.RESCTRL / target).mkdir()
        kernel.write("tasks", pid)
        kernel.write(f"{target}/tasks", pid)


class TestDrift:
    @pytest.fixture(scope="class")
    @staticmethod
    def running(_containerd, agent):
        pod = _containerd.run_pod("victim", REQUEST)
        yield pod, _containerd.pid(_containerd.run_container(pod))
        _containerd.remove_pod(pod)

    @pytest.mark.parametrize(
        "harm",
        [
            pytest.param(lambda group, _, __: kernel.write(f"{group}/schemata", "L3:1=3"), id="mask changed"),
            pytest.param(lambda group, _, __: kernel.write(f"{group}/schemata", "MB:0=90"), id="bandwidth changed"),
            pytest.param(lambda _, __, pid: kernel.write("tasks", pid), id="task moved to the default group"),
            pytest.param(lambda group, _, pid: kernel.write(f"{group}/tasks", pid), id="task unmonitored"),
            pytest.param(lambda _, own, __: (kernel.RESCTRL / own).rmdir(), id="monitoring group removed"),
            pytest.param(lambda group, _, __: (kernel.RESCTRL / group).rmdir(), id="control group removed"),
            pytest.param(lambda _, own, pid: move_to_the_default_group(own, pid), id="monitoring group moved"),
            pytest.param(lambda *_: (kernel.RESCTRL / "cachelet-shared-stray").mkdir(), id="orphan control group"),
            pytest.param(lambda *_: (kernel.RESCTRL / "mon_groups/cachelet-gone").mkdir(), id="orphan monitor"),
        ],
    )
    def test_it_is_repaired(self, running, harm):
        pod, pid = running
        group = confined(pod, GRANTED)
        harm(group, f"{group}/mon_groups/{monitor(pod)}", pid)
        confined(pod, GRANTED)
        wait_until_equal(kernel.groups, groups_for(pod))

    def test_a_foreign_group_and_the_thread_it_took_are_left_alone(self, running, agent):
        pod, pid = running
        confined(pod, GRANTED)
        (kernel.RESCTRL / "COS1").mkdir()
        try:
            kernel.write("COS1/schemata", "L3:0=3;1=3")
            kernel.write("COS1/tasks", pid)
            wait_for("the pod to be told", lambda: "COS1" in agent.status()["pods"][pod.key]["message"])
            assert kernel.membership(pid) == ("COS1", "")
            assert kernel.schemata("COS1") == skx(0x3)
        finally:
            (kernel.RESCTRL / "COS1").rmdir()
        confined(pod, GRANTED)
