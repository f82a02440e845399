"""Network limits from `kubectl` to real TCP: the API server, kubelet, containerd and the bridge CNI."""

import pytest

from tests.lab.placement import NO_SWEEP
from tests.network.links import host, limits, run, shaping, show
from tests.network.tcp import goodput
from tests.support.agent import Agent
from tests.support.cluster import KUBECONFIG, NODE, Cluster
from tests.support.containerd import NRI_SOCKET
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = pytest.mark.isolated

GATEWAY = "10.88.0.1"


def assert_tcp_reaches(ingress: float, egress: float) -> None:
    """A stall on a busy machine moves bytes into or out of a measurement, so one that is off is made for longer."""
    [namespace] = show("ip netns list")
    for direction, limit in {"ingress": ingress, "egress": egress}.items():
        for seconds in (3, 6, 12):
            measured = goodput(f"/run/netns/{namespace['name']}", GATEWAY, direction, seconds)
            print(f"{direction}: {measured:.2f} of {limit} Mbit/s")
            if measured == pytest.approx(limit, rel=0.1):
                break
        assert measured == pytest.approx(limit, rel=0.1), direction


def test_tcp_keeps_to_the_limits_through_an_edit_and_a_restart_and_the_host_ends_as_it_began(containerd, tmp_path):
    flags = ("--simulate", "skx", "--kubeconfig", KUBECONFIG, "--node-name", NODE, *NO_SWEEP)
    containerd.remove_pod(containerd.run_pod("first", host_network=False))  # the CNI makes its bridge, and keeps it
    with Cluster() as cluster, Agent(tmp_path, *flags, nri_socket=NRI_SOCKET) as agent:
        cluster.start_kubelet()
        before = host()
        cluster.apply_pod("web", {"cachelet.io/cache": "25%", **limits("20M", "10M")}, nodeName=NODE)
        wait_until_equal(lambda: cluster.verdict("web"), "True Applied", 120)
        [veth] = agent.status()["pods"]["default/web"]["network"]["links"]
        assert_tcp_reaches(20, 10)

        [(key, value)] = limits("8M", "30M").items()
        cluster.kubectl("annotate", "--overwrite", "pod", "web", f"{key}={value}")
        wait_until_equal(lambda: shaping(veth), (8, 30))
        assert_tcp_reaches(8, 30)

        agent.kill()
        agent.start()  # the runtime tells it the annotations from before the edit
        granted = "L3=7 MB=100 ingress=8Mbit/s egress=30Mbit/s"

        def entry():
            found = agent.status()["pods"].get("default/web", {})
            return found.get("reason"), sorted(found.get("granted", "").split())

        wait_until_equal(entry, ("", sorted(granted.split())))
        assert agent.status()["network"]["writes"] == 0

        run(f"tc qdisc delete dev {veth} root")
        wait_for("the repair", lambda: shaping(veth) == (8, 30))

        cluster.kubectl("delete", "pod", "web")
        wait_until_equal(host, before)
