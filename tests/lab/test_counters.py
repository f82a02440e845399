"""Assignable counters on the real kernel. The emulated hardware counts a byte for each nanosecond that a group runs."""

import random
from contextlib import ExitStack

import pytest

from cachelet.resctrl.real import RealResctrl
from cachelet.sim.capture import capture
from cachelet.sim.kernel import SimulatedResctrl
from tests.lab.placement import NO_EXECS, NO_SWEEP
from tests.lab.test_monitoring import spinning
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.cgroup_pod import CgroupPod
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = [
    pytest.mark.vm("amd-abmc", kernel="7.2"),
    pytest.mark.usefixtures("fresh_resctrl"),
    pytest.mark.timeout(600),
]

INFO = kernel.RESCTRL / "info/L3_MON"
BATCH = "classes: {batch: {bandwidth: 250MB/s}}"


def counted():
    """The uids of the pods whose counters the kernel gives."""
    files = kernel.RESCTRL.glob("**/mon_groups/cachelet-*/mon_data/mon_L3_00/mbm_total_bytes")
    return {file.parents[2].name.removeprefix("cachelet-") for file in files if file.read_text() != "Unassigned\n"}


def test_the_simulator_assigns_counters_as_the_kernel_does():
    real, dice = RealResctrl(kernel.RESCTRL), random.Random(0)
    simulated = SimulatedResctrl(capture(real, "node")[0])
    groups = [f"{parent}{name}" for parent in ("mon_groups/", "g/mon_groups/") for name in "abcdefghijkl"]

    def attempt(fs, method, *arguments):
        try:
            return getattr(fs, method)(*arguments)
        except OSError as error:
            return error.errno

    def both(*operation):
        result = attempt(real, *operation)
        assert attempt(simulated, *operation) == result, operation
        return result

    both("mkdir", "g")
    supplies = set()
    for _ in range(300):
        group, event = dice.choice(groups), dice.choice(["mbm_total_bytes", "mbm_local_bytes"] * 4 + ["other"])
        file = f"{dice.choice([group, group, 'g'])}/mbm_L3_assignments"
        write = ("write", file, f"{event}:{dice.choice('**039')}={dice.choice('eee__x')}\n")
        both(*dice.choice([("mkdir", group)] * 4 + [write] * 4 + [("rmdir", group)]))
        both("read", file)
        supplies.add(both("read", "info/L3_MON/available_mbm_cntrs"))
        for path in (f"{each}/mon_data/mon_L3_00/mbm_total_bytes" for each in (group, "g")):
            assert len({attempt(fs, "read", path) == "Unassigned\n" for fs in (real, simulated)}) == 1
    assert "0=0;1=0;2=0;3=0\n" in supplies


def test_a_late_limited_pod_gets_a_counter_and_its_limit_is_judged(tmp_path):
    for number in range(12):  # With the default group's, these leave 6 of the 32.
        (kernel.RESCTRL / f"mon_groups/other{number}").mkdir()
    with ExitStack() as stack:
        agent = stack.enter_context(Agent(tmp_path, *NO_SWEEP, *NO_EXECS, config=BATCH))
        proxy = stack.enter_context(agent.client())
        pods = [stack.enter_context(CgroupPod(f"p{number}")) for number in range(5)]
        hog = stack.enter_context(CgroupPod("hog", {"cachelet.io/class": "batch"}))
        for pod in (*pods, hog):
            pod.start(proxy)

        def causes():
            return {key: pod["unmonitored"] for key, pod in proxy.usage()["pods"].items() if pod["unmonitored"]}

        wait_until_equal(lambda: list(causes().values()), ["no bandwidth counter is free"])
        wait_until_equal(counted, {pod.pod.uid for pod in (*pods, hog) if pod.key not in causes()})
        assert hog.pod.uid in counted()
        with spinning(hog):  # The emulated hardware does not throttle.
            proxy.start_container(hog.pod)
            wait_for("the breach", lambda: agent.status()["pods"][hog.key].get("limitHolding") is False, seconds=120)
            wait_for("the class's sum", lambda: proxy.usage()["classes"]["batch"].get("bytesPerSecond", 0) > 3e8)

        next(pod for pod in pods if pod.key not in causes()).stop(proxy)
        wait_until_equal(lambda: (causes(), len(counted())), ({}, 5))
        assert not any("=_" in file.read_text() for file in kernel.RESCTRL.glob("mon_groups/other*/mbm_L3_assignments"))

        try:  # Every group is then counted, and reading `mbm_L3_assignments` is an error.
            (INFO / "mbm_assign_mode").write_text("default\n")
            wait_for("the sums", lambda: {"localBytesPerSecond", "bytesPerSecond"} <= proxy.usage()["node"].keys())
            wait_for("the agent to notice", lambda: not agent.status()["problems"])
        finally:
            (INFO / "mbm_assign_mode").write_text("mbm_event\n")
