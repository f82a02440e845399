"""The network hook beside a CNI that uses clsact or eBPF, judged by real TCP."""

import errno
import subprocess
import sys
from contextlib import ExitStack, nullcontext

import pytest

from cachelet.errors import OperationError
from cachelet.network.cleanup import remove_shaping
from tests.network import ebpf
from tests.network.ebpf import DROP, EGRESS, INGRESS, NEXT, PASS, default_capabilities, verdict
from tests.network.host_network import APPLIED, HostNetwork, running
from tests.network.links import host, limits, run, shaping, show
from tests.network.tcp import goodput

pytestmark = pytest.mark.isolated

BYPASSED = ("Degraded", "Bypassed")
CLIENT = "10.9.0.3"
POLL = 2
LIMITED = 30  # Mbit/s. The limits are at most 20, and an unlimited veth carries thousands.


@pytest.fixture
def node():
    with ExitStack() as stack:
        yield HostNetwork(stack)


@pytest.fixture
def pod(node):
    """The pod `web`, on a bridge with `client`, which has no limits."""
    web, _ = node.pod("web"), node.pod("client", {})
    run("ip link add bridge0 up type bridge", "ip link set web master bridge0", "ip link set client master bridge0")
    run("ip -n web address add 10.9.0.2/24 dev eth0", f"ip -n client address add {CLIENT}/24 dev eth0")
    return running(web)


def measure(direction: str) -> float:
    return goodput("/run/netns/web", CLIENT, direction, seconds=1, peer_namespace="/run/netns/client")


def inside() -> list[tuple[str, str]]:
    qdiscs = show("tc -n web qdisc show")
    ifbs = [("ifb", link["ifname"]) for link in show("ip -n web link show type ifb")]
    return sorted((q["kind"], q["dev"]) for q in qdiscs if q["handle"] != "0:") + ifbs


def filters(side: str) -> set[str]:
    return {entry["kind"] for entry in show(f"tc filter show dev web {side}")}


def passing_filter():
    run("tc qdisc replace dev web clsact")
    ebpf.add_filter("web", verdict(PASS), priority=1)
    return nullcontext()


BYPASSES = {
    "tcx": (lambda: ebpf.tcx("web", verdict(PASS)), "egress"),
    "tc filter": (passing_filter, "egress"),
    "redirect_peer": (lambda: ebpf.tcx("client", ebpf.redirect_peer("web")), "ingress"),
}


@pytest.mark.parametrize("attached", ["before", "after"])
@pytest.mark.parametrize("bypass", BYPASSES)
def test_a_pod_behind_a_program_is_limited_inside_its_namespace(node, pod, bypass, attached):
    (attach, direction), agent = BYPASSES[bypass], node.agent()
    if attached == "after":
        agent.tell(pod)
        measure(direction)
        agent.wait(POLL)
        assert inside() == []
    with attach():
        agent.tell(pod) if attached == "before" else agent.wait(POLL)
        assert 0 < measure(direction) < LIMITED
        writes = agent.counter("writes")
        agent.wait(POLL)
        assert (agent.outcome(pod), agent.report(pod).in_force, agent.counter("writes")) == (APPLIED, True, writes)
        agent.remove(pod)
        assert (inside(), host()["links"]["web"]) == ([], [])


@pytest.mark.parametrize("bypass", BYPASSES)
def test_with_the_default_capabilities_it_is_degraded_and_told_why(node, pod, bypass):
    (attach, direction), agent = BYPASSES[bypass], node.agent()
    with default_capabilities():
        agent.tell(pod)
    assert 0 < measure(direction) < LIMITED
    with default_capabilities():
        agent.wait(POLL)
    assert agent.outcome(pod) == APPLIED
    with attach():
        measure(direction)
        with default_capabilities():
            agent.wait(POLL)
    assert (agent.outcome(pod), agent.report(pod).in_force, inside()) == (BYPASSED, False, [])
    assert f"past its {direction} limit" in agent.report(pod).outcome.message
    assert "CAP_SYS_ADMIN" in agent.report(pod).outcome.message


def test_a_filter_that_hands_packets_on_is_trusted_once_they_have_passed_the_limit(node, pod):
    run("tc qdisc add dev web clsact")
    ebpf.add_filter("web", verdict(NEXT))
    agent, pod = node.agent(), running(pod, limits(egress="10M"))
    with default_capabilities():
        agent.tell(pod)
    assert agent.outcome(pod) == BYPASSED
    assert "web has a tc BPF filter" in agent.report(pod).outcome.message
    assert 0 < measure("egress") < LIMITED
    with default_capabilities():
        agent.wait(POLL)
    assert agent.outcome(pod) == APPLIED


def test_an_agent_that_cannot_list_programs_knows_cilium_by_its_link(node, pod):
    run("ip link add cilium_host type veth peer name cilium_net")
    agent = node.agent()
    with default_capabilities():
        agent.tell(pod)
    assert agent.outcome(pod) == BYPASSED
    assert "Cilium" in agent.report(pod).outcome.message


@pytest.mark.parametrize("side", ["ingress", "egress"])
@pytest.mark.parametrize("first", ["the CNI", "cachelet"])
def test_clsact_is_shared_and_the_cnis_filter_sees_every_packet_and_stays(node, pod, first, side):
    agent = node.agent()
    if first == "cachelet":
        with default_capabilities():
            agent.tell(pod)
    run("tc qdisc replace dev web clsact")
    ebpf.add_filter("web", verdict(DROP), INGRESS if side == "ingress" else EGRESS)
    with default_capabilities():
        agent.tell(pod)
    assert shaping("web") == (20, 10)
    assert [place for place in ("ingress", "egress") if "bpf" in filters(place)] == [side]
    assert not reaches_client()
    agent.remove(pod)
    assert (filters("ingress") | filters("egress"), host()["links"]["web"]) == ({"bpf"}, [])
    run(f"tc filter delete dev web {side}", "ip -n web neighbour flush all")
    assert reaches_client()


def reaches_client() -> bool:
    """Nothing listens on the port, so a refusal is the client's answer."""
    code = f"import socket; s = socket.socket(); s.settimeout(0.5); print(s.connect_ex(('{CLIENT}', 9)))"
    answer = subprocess.check_output(["nsenter", "--net=/run/netns/web", sys.executable, "-c", code])
    return int(answer) == errno.ECONNREFUSED


def test_a_cnis_clsact_stays_though_it_is_empty(node, pod):
    run("tc qdisc add dev web clsact")
    before, agent = host(), node.agent()
    agent.tell(pod)
    assert (shaping("web"), agent.outcome(pod)) == ((20, 10), APPLIED)
    agent.remove(pod)
    assert (host(), filters("ingress")) == (before, set())


def test_our_filter_gives_way_to_one_that_it_would_hide(node, pod):
    agent = node.agent()
    agent.tell(pod)
    ebpf.add_filter("web", verdict(DROP), priority=65535)
    agent.settle()
    assert (agent.outcome(pod), reaches_client()) == (("Degraded", "ForeignQdisc"), False)


def test_limits_inside_follow_edits_and_a_restart_writes_nothing(node, pod):
    def rates():
        return {
            q["dev"][:4]: q["options"]["rate"] * 8 / 1e6 for q in show("tc -n web qdisc show") if q["kind"] == "tbf"
        }

    with ebpf.tcx("web", verdict(PASS)):
        node.agent().tell(pod)
    agent = node.agent()
    agent.tell(pod)
    assert (rates(), agent.counter("writes")) == ({"eth0": 10, "clex": 20}, 0)
    agent.tell(pod := running(pod, limits(egress="3M")))
    assert (rates(), agent.outcome(pod)) == ({"eth0": 3}, APPLIED)


@pytest.mark.parametrize("how", ["Observe", "cleanup", "the next agent"])
def test_limits_inside_are_lifted_with_the_others(node, pod, how):
    bare, agent = host(), node.agent()
    with ebpf.tcx("web", verdict(PASS)):
        agent.tell(pod)
    assert inside()
    if how == "Observe":
        settle, agent.settle = agent.settle, lambda: None
        agent.tell(config="mode: Observe")
        assert "tbf" not in dict(inside())
        settle()
    elif how == "cleanup":
        with default_capabilities(), pytest.raises(OperationError, match="CAP_SYS_ADMIN"):
            list(remove_shaping())
        assert shaping("web") == (0, 0)
        assert "web" in list(remove_shaping())
    else:
        node.agent().tell()
    assert (inside(), host()["links"]) == ([], bare["links"])


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ("tc -n web qdisc delete dev eth0 root", "take NET_ADMIN from it"),
        ("tc -n web filter delete dev eth0 ingress", "take NET_ADMIN from it"),
        ("tc -n web qdisc replace dev eth0 root handle 1: htb", "of its own"),
        ("tc -n web filter add dev eth0 ingress pref 1 u32 match u32 0 0 flowid 1:1", "of its own"),
    ],
)
def test_a_pod_that_changes_the_limits_inside_is_degraded_and_keeps_those_on_the_host(node, pod, change, told):
    agent = node.agent()
    with ebpf.tcx("web", verdict(PASS)):
        agent.tell(pod)
        right = inside()
        run(change)
        agent.wait(POLL)
        agent.wait(POLL)
    assert (agent.outcome(pod), shaping("web")) == (BYPASSED, (20, 10))
    assert told in agent.report(pod).outcome.message
    assert inside() == right or "htb" in change


def test_a_pod_whose_packet_socket_skips_the_qdisc_is_degraded(node, pod):
    code = """if True:
        import socket
        raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        raw.bind(("eth0", 0))
        raw.setsockopt(263, 20, 1)  # SOL_PACKET, PACKET_QDISC_BYPASS
        for _ in range(5000):
            raw.send(bytes(1400))
    """
    agent, pod = node.agent(), running(pod, limits(egress="100k"))
    with ebpf.tcx("web", verdict(DROP)):
        agent.tell(pod)
        subprocess.run(["nsenter", "--net=/run/netns/web", sys.executable, "-c", code], check=True)
        agent.wait(POLL)
    assert agent.outcome(pod) == BYPASSED
    assert "NET_RAW" in agent.report(pod).outcome.message


def test_a_pod_with_very_many_filters_costs_a_bounded_time(node, pod, tmp_path):
    agent = node.agent()
    with ebpf.tcx("web", verdict(PASS)):
        agent.tell(pod)
    lines = (f"filter add dev eth0 ingress pref {number} bpf bytecode '1,6 0 0 0'\n" for number in range(1, 600))
    (tmp_path / "filters").write_text("".join(lines))
    run(f"tc -n web -batch {tmp_path}/filters")
    agent.wait(POLL)
    assert agent.outcome(pod) == BYPASSED
    assert "too many" in agent.report(pod).outcome.message
