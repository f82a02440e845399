"""`doctor` and `sim capture` on links that have real eBPF programs."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from cachelet.network import netlink
from cachelet.sim.profile_file import parse_profile
from cachelet.tools.doctor.host import Host
from cachelet.tools.doctor.network import datapath
from cachelet.tools.sim import capture_profile
from tests.network import ebpf
from tests.network.host_network import HostNetwork
from tests.network.links import host, run

pytestmark = pytest.mark.isolated


@pytest.fixture
def node():
    with ExitStack() as stack:
        yield HostNetwork(stack)


def findings(root: Path = Path("/")) -> list[tuple[str, str]]:
    return [(finding.level.value, finding.message) for finding in datapath(Host(root))]


def test_our_own_qdiscs_are_no_finding(node):
    node.agent().tell(node.pod("web"))
    assert findings() == [("ok", "no eBPF program or netkit device was found on the links")]


def test_programs_are_named_and_captured(node, tmp_path, monkeypatch):
    node.pod("web")
    run("ip link add cilium_host type veth peer name other", "tc qdisc add dev other clsact")
    ebpf.add_filter("other", ebpf.verdict(ebpf.PASS))
    (tmp_path / "info/L3").mkdir(parents=True)
    for name, text in {"schemata": "L3:0=ff", "info/L3/cbm_mask": "ff", "info/L3/num_closids": "4"}.items():
        (tmp_path / name).write_text(f"{text}\n")
    with ebpf.tcx("web", ebpf.verdict(ebpf.PASS)):
        (level, programs), (_, clsact) = findings()
        assert findings(tmp_path) == []
        assert "network" not in capture_profile(tmp_path, "copy").text
        monkeypatch.setattr("cachelet.resctrl.real.RealResctrl.is_kernel_mount", lambda fs: True)
        captured = capture_profile(tmp_path, "node").text
    assert level == "warning"
    assert (
        "Cilium forwards packets in eBPF; there are tcx programs on web; there are tc BPF filters on other" in programs
    )
    assert "clsact qdisc is on other" in clsact
    assert parse_profile(captured, "node").network == ("tcx", "tc-bpf", "clsact", "ebpf-cni")


def test_a_pod_on_a_netkit_device_is_degraded(node, monkeypatch):
    """No kernel here has netkit, so a veth is read as one. Both name their peer in the same way."""

    def as_netkit(message):
        link = netlink.read_link(message)
        return replace(link, kind="netkit") if link.kind == "veth" else link

    for module in ("shaper", "survey"):
        monkeypatch.setattr(f"cachelet.network.{module}.read_link", as_netkit)
    monkeypatch.setattr(
        netlink.Netlink, "links_of_kind", lambda self, kind, real=netlink.Netlink.links_of_kind: real(self, "veth")
    )
    agent, pod = node.agent(), node.pod("web")
    bare = host()
    agent.tell(pod)
    assert (agent.outcome(pod), host()) == (("Degraded", "NotVeth"), bare)
    assert "'eth0' is netkit" in agent.report(pod).outcome.message
    assert findings() == [("warning", "there are netkit devices (web), and a pod on one gets no network limit")]
