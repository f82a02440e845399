"""The network hook against this kernel's links and qdiscs, one step at a time."""

from contextlib import ExitStack
from dataclasses import replace
from itertools import count, takewhile

import pytest

from cachelet.network.cleanup import remove_shaping
from tests.network.host_network import APPLIED, BOTH, CEILING, UNMANAGED, HostNetwork, intercept_writes, running
from tests.network.links import host, ifbs, limits, run, shaping, show
from tests.support.node import Killed

pytestmark = pytest.mark.isolated


@pytest.fixture
def node():
    with ExitStack() as stack:
        yield HostNetwork(stack)


def claim_of(veth: str) -> str:
    return next(name for name in host()["links"][veth] if "clsact" not in name)


def test_limits_are_there_when_the_container_starts_follow_edits_and_go_with_the_pod(node):
    agent, pod = node.agent(), node.pod("web")
    bare = host()
    agent.start_container(pod)
    assert shaping("web") == (20, 10)
    assert (agent.report(pod).granted, agent.report(pod).in_force) == ("ingress=20Mbit/s egress=10Mbit/s", True)

    for annotations, expected in [
        (limits("5M", "80G"), (5, 80_000)),
        (limits(egress="10k"), (0, 0.01)),
        (limits(ingress="1G"), (1000, 0)),
        ({}, (0, 0)),
        (BOTH, (20, 10)),
    ]:
        agent.tell(edited := running(pod, annotations))
        assert (shaping("web"), len(ifbs())) == (expected, bool(expected[1]))
        assert agent.report(pod).pod == edited
        assert (host() == bare) == (not annotations)

    agent.remove(pod)
    assert host() == bare
    assert agent.counter("wakeups") == 0


def test_the_marks_in_the_kernel_never_change(node):
    node.agent().tell(replace(node.pod("web"), uid="abc"))
    [veth] = show("ip link show dev web")
    assert veth["altnames"] == [f"cachelet-ba7816bf8f0-{veth['ifindex']}", f"cachelet-clsact-{veth['ifindex']}"]
    assert ifbs() == ["clexba7816bf8f0"]
    assert {q["dev"]: q["handle"] for q in show("tc qdisc show") if q["kind"] == "tbf"} == {
        "web": "cac:",
        "clexba7816bf8f0": "cac:",
    }
    assert {(entry["pref"], entry["kind"]) for entry in show("tc filter show dev web ingress")} == {(64684, "u32")}


@pytest.mark.parametrize(
    "damage",
    [
        "tc qdisc delete dev web root",
        "tc qdisc change dev web root handle cac: tbf rate 1gbit burst 1m limit 1m",
        "tc qdisc change dev web root handle cac: tbf rate 20mbit burst 100m limit 250000",
        "tc qdisc delete dev web clsact",
        "tc filter delete dev web ingress",
        "tc qdisc delete dev {ifb} root",
        "ip link set {ifb} down",
        "ip link delete {ifb}",
        "ip link property del dev web altname {claim}",
    ],
)
def test_drift_is_repaired_at_the_kernels_word(node, damage):
    agent = node.agent()
    agent.tell(web := node.pod("web"), node.pod("other"))
    right = host()
    ifb = agent.report(web).network.ifb
    run(damage.format(ifb=ifb, claim=claim_of("web")))
    agent.settle()
    assert (host(), shaping("web")) == (right, (20, 10))
    assert (agent.counter("repairs"), agent.counter("wakeups")) == (1, 1)


def test_the_sweep_repairs_what_no_event_told_of(node, monkeypatch):
    agent = node.agent()
    agent.tell(node.pod("web"))
    writes = agent.counter("writes")
    agent.sweep()
    assert agent.counter("writes") == writes

    monkeypatch.setattr("cachelet.network.watch.LinkWatch._pod_of", lambda watch, event: None)
    run("tc qdisc delete dev web root", "ip link add clet0123456789a type ifb")
    agent.settle()
    assert shaping("web") == (0, 10)
    agent.sweep()
    assert (shaping("web"), len(ifbs())) == ((20, 10), 1)


def test_an_overflow_of_events_has_every_pod_looked_at(node, tmp_path):
    agent = node.agent()
    agent.tell(node.pod("web"))
    (tmp_path / "flood").write_text("".join(f"link set lo mtu {2000 + step}\n" for step in range(2000)))
    run(f"ip -batch {tmp_path}/flood", "tc qdisc delete dev web root")
    agent.settle()
    assert shaping("web") == (20, 10)


def test_a_restart_writes_nothing_and_undoes_no_edit(node):
    edited, lifted, mistyped = pods = [node.pod(name) for name in ("edited", "lifted", "mistyped")]
    now = [running(edited, limits("7M", "3M")), running(lifted, {}), running(mistyped, limits("20 megs"))]
    agent = node.agent()
    agent.tell(*pods)
    agent.tell(*now)
    right = host()

    agent = node.agent("hooks: {network: false}", complete=False, pending=True)
    agent.tell()
    agent.sweep()
    agent.tell(*(running(pod, provisional=True) for pod in pods), complete=True)
    agent.tell(config="", config_pending=False)
    agent.sweep()
    assert {agent.outcome(pod) for pod in pods} == {("Applied", "Held")}
    agent.tell(*now)
    assert [agent.outcome(pod) for pod in pods] == [APPLIED, UNMANAGED, ("Rejected", "EditRejected")]
    assert (agent.counter("writes"), host()) == (0, right)
    assert [shaping(pod.name) for pod in pods] == [(7, 3), (0, 0), (20, 10)]


def test_what_was_left_while_the_agent_was_down_is_removed_once_that_is_certain(node):
    gone, stopped, lifted = (node.pod(name) for name in ("gone", "stopped", "lifted"))
    run("ip link add ifb7 type ifb", "ip link add cletting type ifb", "ip link add clet0123456789a type bridge")
    run("tc qdisc add dev ifb7 root tbf rate 1mbit burst 10k limit 10k")
    node.agent().tell(gone, stopped, lifted)
    run("ip link delete gone")

    agent = node.agent(complete=False)
    agent.tell()
    assert (len(ifbs()), shaping("stopped"), shaping("lifted")) == (4, (20, 10), (20, 10))
    agent.tell(running(lifted, {}))
    assert (shaping("stopped"), shaping("lifted")) == ((20, 10), (0, 0))
    agent.tell(complete=True)
    assert host()["links"] == {name: [] for name in ("lo", "stopped", "lifted", "ifb7", "cletting", "clet0123456789a")}
    assert [q["dev"] for q in show("tc qdisc show") if q["handle"] != "0:"] == ["ifb7"]


def test_an_ifb_device_in_use_is_not_deleted_from_under_a_link_that_lost_its_claim(node):
    pod = node.pod("web")
    bare = host()
    node.agent().tell(pod)
    run(f"ip link property del dev web altname {claim_of('web')}")
    agent = node.agent(complete=False)
    agent.tell()
    assert shaping("web") == (20, 10)
    agent.tell(complete=True)
    assert host() == bare


@pytest.mark.parametrize("removing", [False, True])
def test_the_next_agent_finishes_or_undoes_the_work_of_one_that_was_killed(node, monkeypatch, removing):
    pod = node.pod("web")
    bare = host()

    def is_killed_after(writes: int) -> bool:
        def kill(kind, body):
            if next(made) == writes:
                raise Killed

        node.agent().tell(running(pod, BOTH if removing else {}))
        made = count()
        intercept_writes(monkeypatch, kill)
        try:
            node.agent().tell(running(pod, {} if removing else BOTH))
        except Killed:
            return True
        return False

    for writes in takewhile(is_killed_after, count()):
        agent = node.agent()
        agent.tell(running(pod))
        assert (shaping("web"), agent.outcome(pod)) == ((20, 10), APPLIED)
        assert is_killed_after(writes)
        node.agent().tell()
        assert host() == bare
    assert writes >= 3


def test_a_mistyped_edit_keeps_the_limits_within_the_ceiling(node):
    agent, pod = node.agent(), node.pod("web")
    agent.tell(pod)
    agent.tell(running(pod, limits("100m")))
    assert (shaping("web"), agent.outcome(pod)) == ((20, 10), ("Rejected", "EditRejected"))
    assert agent.report(pod).in_force
    agent.tell(config=CEILING)
    assert shaping("web") == (8, 10)


def test_a_mistyped_pod_follows_its_class_and_loses_the_limits_when_that_is_deleted(node):
    config = "classes: {other: {network: {egress: 1M}}, %s}"
    agent, pod = node.agent(config % "batch: {network: {ingress: 4M}}"), node.pod("web", {"cachelet.io/class": "batch"})
    agent.tell(pod)
    agent.tell(running(pod, {"cachelet.io/class": "bacth"}))
    assert shaping("web") == (4, 0)
    agent.tell(config=config % "batch: {network: {ingress: 6M}}")
    assert shaping("web") == (6, 0)
    agent.tell(config=config % "")
    assert shaping("web") == (0, 0)


def test_the_switch_and_cleanup_remove_all_that_is_ours(node):
    pods = node.pod("web"), node.pod("job", {})
    bare = host()
    agent = node.agent(CEILING, complete=False)
    agent.tell(*pods)
    assert (shaping("web"), shaping("job")) == ((8, 10), (8, 16))
    agent = node.agent(CEILING, complete=False)
    agent.tell(running(pods[0], provisional=True))
    agent.tell(config=CEILING + "\nhooks: {network: false}")
    assert (host(), agent.outcome(pods[0])) == (bare, UNMANAGED)

    node.agent(CEILING).tell(*pods)
    names = sorted(["web", "job", *ifbs()])
    assert sorted(remove_shaping(dry_run=True)) == names
    assert sorted(remove_shaping()) == names
    assert host() == bare
