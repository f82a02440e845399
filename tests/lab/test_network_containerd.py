"""The agent and the commands with network limits, on containerd and the bridge CNI."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab.placement import NO_SWEEP
from tests.network.links import host, ifbs, limits, run, shaping, show
from tests.support.agent import Agent
from tests.support.containerd import NRI_SOCKET
from tests.support.paths import ROOT
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = pytest.mark.isolated

FLAGS = ("--simulate", "skx", *NO_SWEEP)
CACHE = "cachelet.io/cache"


@pytest.fixture
def bare(containerd):
    containerd.remove_pod(containerd.run_pod("first", host_network=False))  # the CNI makes its bridge, and keeps it
    return host()


def veths() -> list[str]:
    return [link["ifname"] for link in show("ip link show type veth")]


def verdict(agent: Agent, pod) -> tuple[str, str, str]:
    entry = agent.status()["pods"].get(pod.key, {})
    return entry.get("state"), entry.get("reason"), " ".join(sorted(entry.get("granted", "").split()))


def test_with_only_the_units_capabilities_each_pod_gets_what_it_validly_asked_for(containerd, bare, tmp_path):
    granted = re.search("^CapabilityBoundingSet=(.*)", (ROOT / "systemd/cachelet.service").read_text(), re.MULTILINE)
    capabilities = granted[1].lower().replace("cap_", "+").replace(" ", ",")
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec setpriv --bounding-set=-all,{capabilities} {sys.executable} "$@"\n')
    python.chmod(0o755)
    config = "classes: {batch: {cache: 2ways, network: {egress: 5M}}}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "executable", str(python))
        with Agent(tmp_path, *FLAGS, config=config, nri_socket=NRI_SOCKET) as agent:
            mask = re.search(r"CapEff:\s+(\w+)", Path(f"/proc/{agent.process.pid}/status").read_text())[1]
            assert int(mask, 16).bit_count() == len(granted[1].split())

            on_host = containerd.run_pod("on-host", {CACHE: "3ways", **limits("1M")})
            wait_until_equal(lambda: verdict(agent, on_host), ("Degraded", "HostNetwork", "L3=7 MB=100"))
            assert host() == bare

            job = containerd.run_pod("job", {"cachelet.io/class": "batch"}, host_network=False)
            containerd.run_container(job)
            assert [shaping(veth) for veth in veths()] == [(0, 5)]

            bad_rate = containerd.run_pod("bad-rate", {CACHE: "3ways", **limits("fast")}, host_network=False)
            wait_until_equal(lambda: verdict(agent, bad_rate), ("Rejected", "InvalidAnnotation", "L3=7 MB=100"))
            bad_cache = containerd.run_pod("bad-cache", {CACHE: "30", **limits("3M")}, host_network=False)
            wait_until_equal(lambda: [shaping(veth) for veth in veths()], [(0, 5), (0, 0), (3, 0)])
            wait_until_equal(lambda: verdict(agent, bad_cache)[:2], ("Rejected", "InvalidAnnotation"))

            agent.reload(config.replace("5M", "6M"))
            wait_until_equal(lambda: shaping(veths()[0]), (0, 6))
            containerd.remove_all_pods()
            wait_until_equal(host, bare)


def test_the_ifb_device_of_a_pod_that_went_while_the_agent_was_down_is_removed(containerd, bare, tmp_path):
    with Agent(tmp_path, *FLAGS, nri_socket=NRI_SOCKET) as agent:
        pod = containerd.run_pod("web", limits("20M", "10M"), host_network=False)
        wait_until_equal(lambda: shaping(*veths()), (20, 10))
        agent.kill()
        containerd.remove_pod(pod)
        assert len(ifbs()) == 1
        agent.start()
        wait_until_equal(host, bare)


def test_an_agent_on_a_plain_cgroup_tree_touches_no_link(containerd, bare, tmp_path):
    run("ip link add clet0123456789a type ifb")
    with Agent(tmp_path, *FLAGS, "--cgroup-root", tmp_path, nri_socket=NRI_SOCKET) as agent:
        pod = containerd.run_pod("web", limits("20M", "10M"), host_network=False)
        wait_for("its outcome", lambda: verdict(agent, pod)[1] == "HostNetwork")
        assert (shaping(*veths()), ifbs()) == ((0, 0), ["clet0123456789a"])
    run("ip link delete clet0123456789a")


def test_status_and_explain_show_the_limits_and_cleanup_removes_them(containerd, bare, tmp_path):
    def cachelet(*arguments):
        command = [sys.executable, "-m", "cachelet", *arguments, "--socket", agent.socket]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    pod = containerd.run_pod("web", limits("20M", "10M"), host_network=False)
    unshaped, [veth] = host(), veths()
    with Agent(tmp_path, *FLAGS, nri_socket=NRI_SOCKET) as agent:
        wait_until_equal(lambda: verdict(agent, pod), ("Applied", "", "egress=10Mbit/s ingress=20Mbit/s"))
        assert re.search("20Mbit/s.*10Mbit/s", cachelet("status"), re.DOTALL)
        assert re.search(f"20Mbit/s.*10Mbit/s.*{veth}", cachelet("explain", pod.key), re.DOTALL)
        assert agent.stop() == 0
    assert shaping(veth) == (20, 10)
    assert veth in cachelet("cleanup", "--proxy-dir", tmp_path)
    assert host() == unshaped
