"""Upgrading and rolling back write nothing to resctrl. test_cluster.py adds a reservation and network limits."""

import time
from pathlib import Path

import pytest

from cachelet.pod import Pod
from cachelet.runtime.client import AgentClient
from tests.release.comparison import assert_compatible
from tests.release.kernel_state import resctrl_state, resctrl_writes
from tests.release.local_node import PODS, PROFILE, LocalNode, has_placed, uid_of
from tests.release.outputs import simulated_node
from tests.release.versions import CURRENT
from tests.support import kernel
from tests.support.waiting import wait_for, wait_until_equal


def assert_handovers_write_nothing(node, first, *successors, sweep_interval=0.2):
    untouched = resctrl_state(node.resctrl)
    with node.agent(first):
        node.start_pods()
        status = node.client.status()
    before, saved = resctrl_state(node.resctrl), node.default_group_file.read_bytes()
    kinds = {group.split("-")[1] for group in before if group.startswith("cachelet-")}
    assert kinds == {"class", "ceiling", "shared", "pod", "exclusive"}
    assert before["."] != untouched["."]
    monitored = {Path(group).name: state["tasks"] for group, state in before.items() if "mon_groups" in group}
    assert monitored == {f"cachelet-{uid_of(pod)}": [process.pid] for pod, process in node.processes.items()}

    for version in successors:
        with resctrl_writes(node.resctrl) as writes, node.agent(version, sweep_interval):
            for pod in reversed(PODS):
                node.report_pod(pod, PODS[pod])
            wait_for("the pods to be taken over", lambda: has_placed(node.client.status(), PODS))
            time.sleep(3 * sweep_interval)  # This gives a sweep the chance to write. A slow machine cannot fail by it.
            if version is CURRENT:
                assert_compatible(status, node.client.status())
        assert writes == [], version
        assert resctrl_state(node.resctrl) == before, version
        assert node.default_group_file.read_bytes() == saved, version
    return untouched


@pytest.fixture
def simulated(release, folder):
    with simulated_node(release, folder) as node:
        yield node


def test_a_subprocess_runs_the_release_and_nothing_of_the_checkout(release):
    program = """
import importlib.metadata, runpy, sys
sys.argv = ["cachelet", "sim", "profiles"]
try:
    runpy.run_module("cachelet", run_name="__main__")
finally:
    print("file", importlib.metadata.distribution("cachelet").locate_file("cachelet/__init__.py"))
    for name, module in sys.modules.items():
        if name.startswith("cachelet"):
            print("file", module.__file__)
"""

    def files(version):
        lines = version.python("-c", program).splitlines()
        return [Path(line.removeprefix("file ")) for line in lines if line.startswith("file ")]

    released = files(release)
    assert len(released) > 10
    for file in released:
        assert file.read_bytes() == (release.source / "agent" / file.relative_to(release.site)).read_bytes()
    assert not any(file.is_relative_to(release.site) for file in files(CURRENT))


def test_upgrade(release, simulated):
    assert_handovers_write_nothing(simulated, release, CURRENT)


@pytest.mark.slow
def test_upgrade_roll_back_and_upgrade_again(release, simulated):
    untouched = assert_handovers_write_nothing(simulated, release, CURRENT, release, CURRENT)

    # The new agent is in charge of the old groups, and a write would have been seen.
    before = resctrl_state(simulated.resctrl)
    with simulated.agent(CURRENT, sweep_interval=0.2):
        for pod, annotations in PODS.items():
            simulated.report_pod(pod, annotations)
        with resctrl_writes(simulated.resctrl) as writes:
            (simulated.resctrl / "cachelet-class-gold/schemata").write_text("L3:0=1\n")
            wait_until_equal(lambda: resctrl_state(simulated.resctrl), before)
    assert "cachelet-class-gold/schemata" in writes
    simulated.cleanup(CURRENT)
    assert resctrl_state(simulated.resctrl) == untouched


@pytest.mark.slow
def test_the_release_takes_over_a_node_that_the_checkout_set_up(release, simulated):
    untouched = assert_handovers_write_nothing(simulated, CURRENT, release)
    simulated.cleanup(release)
    assert resctrl_state(simulated.resctrl) == untouched


@pytest.mark.vm(PROFILE)
def test_upgrade_and_roll_back_on_the_real_kernel(release, folder):
    kernel.reset()
    try:
        with LocalNode(release, folder, kernel.RESCTRL) as node:
            assert_handovers_write_nothing(node, release, CURRENT, release, sweep_interval=1)
    finally:
        kernel.reset()


def test_the_release_returns_a_container_with_groups_of_its_own_to_its_pod(release, simulated):
    pod, uid = "default/parts", uid_of("default/parts")
    keys = {"cachelet.io/class": "gold", "cachelet.io/cache.main": "1ways", "cachelet.io/exclusive.main": "true"}

    def monitors():
        state = resctrl_state(simulated.resctrl)
        return {group: each["tasks"] for group, each in state.items() if "mon_groups" in group and each["tasks"]}

    with simulated.agent(CURRENT):
        simulated.start_pod(pod, keys)
        with AgentClient(simulated.socket) as proxy:  # The release's messages have no container id.
            proxy.start_container(Pod(uid, "default", "parts", annotations=keys), "main", "main")
        pids = [simulated.processes[pod].pid]
        part = f"cachelet-exclusive-{uid}@main/mon_groups/cachelet-{uid}@main"
        wait_until_equal(monitors, {part: pids})
    with simulated.agent(release, sweep_interval=0.2):
        simulated.report_pod(pod, keys)
        wait_until_equal(monitors, {f"cachelet-class-gold/mon_groups/cachelet-{uid}": pids})
    simulated.cleanup(release)
    assert not any("cachelet" in group for group in resctrl_state(simulated.resctrl))
