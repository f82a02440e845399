"""One agent, real containerd and the real kernel: pods are confined from the start, and stay so."""

import pytest

from tests.lab.placement import NO_SWEEP, confined, group_of, groups_for, koordinator, monitor, skx
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.containerd import NRI_SOCKET
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = [pytest.mark.vm("skx"), pytest.mark.usefixtures("agent")]

REQUEST, GRANTED = koordinator((20, 80), 25), skx(0x1F8, 30)
# The shell opens the file itself, before it starts any other program.
SAY_WHERE = ("sh", "-c", '{ read a; read b; } </proc/self/cpu_resctrl_groups; echo "$a $b"; exec sleep 3600')


@pytest.fixture(scope="module")
def agent(_containerd, tmp_path_factory):
    kernel.reset()
    with Agent(tmp_path_factory.mktemp("agent"), *NO_SWEEP, nri_socket=NRI_SOCKET) as agent:
        yield agent


def first_words(containerd, agent, pod, name):
    """Where a new container says that it began.

    A hook that is out of time lets the container go, by design, and a busy emulator can cause that. Only such a
    start is tried again.
    """
    for attempt in range(5):
        missed = agent.status()["counters"]["missedDeadlines"]
        container = containerd.run_container(pod, SAY_WHERE, f"{name}-{attempt}")
        if agent.status()["counters"]["missedDeadlines"] == missed:
            break
    return kernel.parse_membership(wait_for("the container's first line", lambda: containerd.output(container))[0])


@pytest.mark.vm("skx", "amd")
def test_a_pod_is_in_its_group_from_its_first_command_until_it_goes(containerd, agent, machine):
    expected = {"skx": skx(0xF, 30), "amd": {"L3": [0x1F] * 4, "MB": [48] * 4}}[machine]
    default = kernel.schemata(kernel.DEFAULT)

    pod = containerd.run_pod("web", koordinator((0, 30), 30))
    for name in ("init", "main"):
        group, monitoring = first_words(containerd, agent, pod, name)
        assert monitoring == monitor(pod)
        assert group.startswith("cachelet-")
        assert kernel.schemata(group) == expected
    assert group_of(pod) == group
    assert kernel.schemata(kernel.DEFAULT) == default

    containerd.stop_pod(pod)
    wait_until_equal(kernel.groups, set())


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
    assert first_words(containerd, agent, pod, "main") == (kernel.DEFAULT, monitor(pod))
    outcome = agent.status()["pods"][pod.key]
    assert outcome["state"] == "Rejected"
    assert "range" in outcome["message"]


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
            pytest.param(
                lambda _, own, __: (kernel.RESCTRL / own).rename(kernel.RESCTRL / own.partition("/")[2]),
                id="monitoring group moved",
            ),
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
