"""The network hook where something is in its way: other tools, odd pods, a kernel that refuses."""

import errno
import os
import subprocess
from contextlib import ExitStack
from dataclasses import replace

import pytest

from cachelet.network.cleanup import remove_shaping
from cachelet.network.rtnetlink import Channel, Type
from cachelet.pod import Pod
from tests.network.host_network import APPLIED, BOTH, CEILING, HostNetwork, intercept_writes, running
from tests.network.links import host, ifbs, limits, run, shaping, show
from tests.support.descriptors import no_free_descriptors

pytestmark = pytest.mark.isolated


@pytest.fixture
def node():
    with ExitStack() as stack:
        yield HostNetwork(stack)


@pytest.mark.parametrize(
    ("theirs", "place"),
    [
        ("tc qdisc add dev web root tbf rate 1mbit burst 10k limit 10k", "root"),
        ("tc qdisc add dev web root handle cac: htb", "root"),
        ("tc qdisc add dev web ingress", "ingress"),
    ],
)
def test_a_link_with_anothers_qdisc_is_left_alone_until_that_goes(node, theirs, place):
    agent, pod = node.agent(), node.pod("web")
    run(theirs)
    before = host()
    agent.tell(pod)
    assert agent.outcome(pod) == ("Degraded", "ForeignQdisc")
    assert agent.report(pod).objection.startswith("ForeignQdisc: web has the qdisc")
    assert list(remove_shaping()) == []
    assert (host(), agent.counter("writes")) == (before, 0)

    run(f"tc qdisc delete dev web {place}")
    agent.settle()
    assert (shaping("web"), agent.outcome(pod)) == ((20, 10), APPLIED)


def test_what_another_tool_adds_to_ours_outlives_the_pods_limits(node):
    agent, pod = node.agent(), node.pod("web")
    agent.tell(pod)
    run("tc qdisc replace dev web root handle 1: htb", "tc filter add dev web ingress pref 1 u32 match u32 0 0")
    agent.settle()
    assert agent.outcome(pod) == ("Degraded", "ForeignQdisc")
    agent.remove(pod)
    assert [q["kind"] for q in show("tc qdisc show dev web")] == ["htb", "clsact"]
    assert ({entry["pref"] for entry in show("tc filter show dev web ingress")}, ifbs()) == ({1}, [])


def test_a_pod_without_a_veth_of_its_own_is_degraded_and_nothing_is_touched(node):
    run("ip link add uplink up type veth peer name switch")
    macvlan = node.pod("direct", link="ip link add link uplink name eth0 netns direct type macvlan")
    by_path = Pod("by-path", "default", "by-path", {}, BOTH, network_namespace="/proc/self/ns/net")
    by_process = node.in_cgroup(by_path)
    node.process(by_process)
    before, agent = host(), node.agent()
    agent.tell(macvlan, by_path, by_process)
    assert [agent.outcome(pod)[1] for pod in (macvlan, by_path, by_process)] == ["NotVeth", *["HostNetwork"] * 2]
    assert "'eth0' is macvlan" in agent.report(macvlan).outcome.message
    assert host() == before


@pytest.mark.parametrize(
    ("lacks", "code", "named"),
    [
        (b"cachelet-", errno.EOPNOTSUPP, "Linux 5.5"),
        (b"ifb", errno.EOPNOTSUPP, "CONFIG_IFB"),
        (b"tbf\0", errno.ENOENT, "CONFIG_NET_SCH_TBF"),
        (b"clsact\0", errno.ENOENT, "CONFIG_NET_SCH_INGRESS"),
        (b"mirred", errno.ENOENT, "CONFIG_NET_ACT_MIRRED"),
    ],
)
def test_a_kernel_that_lacks_a_part_is_left_as_it_was(node, monkeypatch, lacks, code, named):
    def refuse(kind, body):
        if lacks in body:
            raise OSError(code, os.strerror(code))

    agent, pod = node.agent(), node.pod("web")
    bare = host()
    intercept_writes(monkeypatch, refuse)
    agent.tell(pod)
    assert agent.outcome(pod) == ("Degraded", "UnsupportedResource")
    assert named in agent.report(pod).outcome.message
    writes = agent.counter("writes")
    agent.wait(100)
    assert (host(), agent.counter("writes")) == (bare, writes)


def test_a_passing_error_is_reported_and_tried_again_and_refuses_no_container(node, monkeypatch):
    def refuse(kind, body):
        if kind == Type.NEW_FILTER:
            raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))

    agent, pod = node.agent(), node.pod("web")
    intercept_writes(monkeypatch, refuse)
    agent.tell(pod)
    assert (agent.outcome(pod), agent.report(pod).objection) == (("Degraded", "KernelError"), "")
    intercept_writes(monkeypatch, lambda kind, body: None)
    agent.wait(1)
    assert (shaping("web"), agent.outcome(pod)) == ((20, 10), APPLIED)


def test_without_a_usable_path_the_namespace_is_that_of_the_pods_oldest_process(node, tmp_path):
    (tmp_path / "unmounted").touch()
    agent, pod = node.agent(), replace(node.in_cgroup(node.pod("web")), network_namespace=f"{tmp_path}/unmounted")
    node.pod("other")
    agent.tell(pod)
    assert (agent.outcome(pod), agent.report(pod).in_force) == (APPLIED, False)

    node.process(pod, cgroup="crio-conmon-1.scope")
    node.process(pod, "web", "sandbox")
    node.process(pod, "other", "a-container")
    agent.wait(1)
    assert (shaping("web"), shaping("other"), agent.report(pod).in_force) == ((20, 10), (0, 0), True)


def test_a_pods_changes_to_its_own_links_neither_lift_the_limits_nor_move_them(node):
    pod = node.pod("web")
    node.pod("other")
    other = show("ip link show dev other")[0]["ifindex"]
    agent = node.agent()
    agent.tell(pod)
    right = host()
    run(
        "ip -n web link set eth0 down name renamed",
        f"ip -n web link add inner index {other} type veth peer name eth0 index {other + 100}",
        "ip -n web link add link renamed name upper type macvlan",
    )
    for restarted in (agent, None):
        agent = restarted or node.agent()
        agent.tell(running(pod))
        agent.sweep()
        assert (host(), agent.outcome(pod)) == (right, APPLIED)

    run("ip netns add nested", "ip -n web link set renamed netns nested")
    agent = node.agent()
    agent.tell(running(pod, limits("4M", "2M")))
    agent.sweep()
    assert (shaping("web"), shaping("other")) == ((4, 2), (0, 0))


def test_an_agent_off_the_hosts_network_still_knows_a_host_network_pod(node, monkeypatch):
    monkeypatch.setattr("cachelet.network.namespaces._OWN_NAMESPACE", node.pod("agent").network_namespace)
    agent, pod = node.agent(), Pod("u", "default", "web", {}, BOTH, network_namespace="/proc/1/ns/net")
    agent.tell(pod)
    assert agent.outcome(pod) == ("Degraded", "HostNetwork")


def test_a_sandbox_that_runc_is_still_setting_up_is_not_taken_for_one_on_the_hosts_network(node, tmp_path):
    agent, pod = node.agent(), node.in_cgroup(node.pod("web"))
    os.mkfifo(tmp_path / "init")  # cat waits for it
    node.add_process(pod, subprocess.Popen(["runc", "init"], executable="cat", cwd=tmp_path), "starting")
    agent.tell(pod)
    assert agent.outcome(pod)[1] != "HostNetwork"
    node.process(pod, "web")
    agent.tell(running(pod))
    assert agent.outcome(pod) == APPLIED


def test_a_second_veth_shares_the_limits(node):
    agent = node.agent()
    agent.tell(node.pod("web"))
    run("ip link add second up type veth peer name net1 netns web")
    agent.settle()
    assert (shaping("web"), shaping("second"), len(ifbs())) == ((10, 10), (10, 10), 1)


@pytest.mark.parametrize("found_by", ["its namespace's path", "its cgroup"])
def test_without_a_free_descriptor_a_pod_is_degraded_until_there_is_one(node, found_by):
    agent, pod = node.agent(), node.pod("web")
    agent.tell(node.pod("first"))
    if found_by == "its cgroup":
        node.process(pod := node.in_cgroup(pod), namespace="web")
    with no_free_descriptors(limit=3):
        agent.tell(pod)
    assert agent.outcome(pod) == ("Degraded", "KernelError")
    assert "Too many open files (raise" in agent.report(pod).outcome.message
    agent.wait(1)
    assert (shaping("web"), agent.outcome(pod)) == ((20, 10), APPLIED)


def test_a_change_of_the_config_that_failed_half_way_is_finished_by_the_retry(node, monkeypatch):
    agent, pod = node.agent(), node.pod("web")
    agent.tell(pod)
    with monkeypatch.context() as patch:
        patch.setattr("cachelet.hooks.network.request_of", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            agent.tell(config=CEILING)
    agent.tell()
    assert shaping("web") == (8, 10)


def test_a_kernel_that_lists_the_qdiscs_of_all_links_whichever_is_asked_for(node, monkeypatch):
    def dump(channel, kind, body, real=Channel.dump):
        return real(channel, kind, bytes(len(body)) if kind == Type.GET_QDISC else body)

    monkeypatch.setattr(Channel, "dump", dump)
    agent, pods = node.agent(), (node.pod("web"), node.pod("job", limits("4M", "2M")))
    agent.tell(*pods)
    assert [agent.report(pod).granted for pod in pods] == [
        "ingress=20Mbit/s egress=10Mbit/s",
        "ingress=4Mbit/s egress=2Mbit/s",
    ]
