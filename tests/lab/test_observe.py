"""The mode Observe on the real kernel: resctrl under real containerd, and this kernel's qdiscs."""

from contextlib import ExitStack, suppress
from itertools import count, takewhile

import pytest

from tests.network.host_network import APPLIED, HostNetwork, intercept_writes, running
from tests.network.links import host, shaping
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.containerd import NRI_SOCKET
from tests.support.node import Killed
from tests.support.waiting import wait_until_equal

ENFORCE = "default: {bandwidth: 50%}\nclasses: {batch: {cache: 0-30%}}\n"


@pytest.mark.vm("skx")
def test_the_switch_and_another_tools_group(containerd, fresh_resctrl, tmp_path):
    untouched = kernel.schemata(kernel.DEFAULT)
    with Agent(tmp_path, config=ENFORCE, nri_socket=NRI_SOCKET) as agent:
        pod = containerd.run_pod("job", {"cachelet.io/class": "batch"})

        def wait_until_in(group):
            expected = {(group, f"cachelet-{pod.uid}")}
            wait_until_equal(lambda: kernel.memberships(pod.cgroup_parent), expected)

        wait_until_in("cachelet-class-batch")
        agent.reload(f"{ENFORCE}mode: Observe")
        wait_until_in(kernel.DEFAULT)
        wait_until_equal(lambda: kernel.schemata(kernel.DEFAULT), untouched)
        assert kernel.schemata("cachelet-class-batch") is None

        (kernel.RESCTRL / "BE").mkdir()
        for thread in kernel.threads(pod.cgroup_parent):
            kernel.write("BE/tasks", thread)
        wait_until_in("BE")
        (kernel.RESCTRL / "BE").rmdir()
        wait_until_in(kernel.DEFAULT)

        agent.reload(ENFORCE)
        wait_until_in("cachelet-class-batch")
        assert kernel.schemata(kernel.DEFAULT) != untouched


@pytest.mark.isolated
def test_network_limits_are_lifted_and_restored():
    with ExitStack() as stack:
        node = HostNetwork(stack)
        agent, pod = node.agent(), running(node.pod("web"))
        bare = host()
        agent.tell(pod)
        assert shaping("web") == (20, 10)
        agent.tell(config="mode: Observe")
        assert (host(), agent.outcome(pod)) == (bare, ("Observed", ""))
        assert agent.report(pod).would.granted == "ingress=20Mbit/s egress=10Mbit/s"
        agent.tell(config="mode: Enforce")
        assert shaping("web") == (20, 10)
        node.agent("mode: Observe", complete=False).tell()
        assert host() == bare


@pytest.mark.isolated
@pytest.mark.parametrize(("before", "after"), [("Enforce", "Observe"), ("Observe", "Enforce")])
@pytest.mark.parametrize("restarted", ["Enforce", "Observe"])
def test_a_kill_after_each_write_of_the_networks_switch(monkeypatch, before, after, restarted):
    with ExitStack() as stack:
        node = HostNetwork(stack)
        pods = [running(node.pod(name)) for name in ("web", "db")]
        bare = host()

        def is_killed_after(writes):
            def kill(kind, body):
                if next(made) == writes:
                    raise Killed

            agent, made = node.agent(f"mode: {before}"), count()
            agent.tell(*pods)
            with monkeypatch.context() as patch, suppress(Killed):
                intercept_writes(patch, kill)
                agent.tell(config=f"mode: {after}")
                return False
            return True

        for writes in takewhile(is_killed_after, count()):
            agent = node.agent(f"mode: {restarted}")
            agent.tell(*pods)
            if restarted == "Observe":
                assert (host(), {agent.outcome(pod) for pod in pods}) == (bare, {("Observed", "")}), writes
            else:
                assert [(shaping(pod.name), agent.outcome(pod)) for pod in pods] == [((20, 10), APPLIED)] * 2, writes
        assert writes >= 9


@pytest.mark.isolated
def test_a_pod_is_not_called_applied_while_it_waits_for_its_ifb_device_to_be_removed(monkeypatch):
    with ExitStack() as stack:
        node = HostNetwork(stack)
        agent, pod = node.agent(), running(node.pod("web"))
        agent.tell(pod)
        monkeypatch.setattr(agent, "settle", lambda: None)
        agent.tell(config="mode: Observe")
        assert (shaping("web"), agent.outcome(pod), agent.report(pod).in_force) == ((0, 0), ("Observed", ""), False)
