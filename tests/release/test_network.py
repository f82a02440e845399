"""Network limits pass between a release and the checkout without a gap, and no pod is cut off."""

from contextlib import ExitStack
from dataclasses import replace

import pytest

from cachelet.runtime.client import AgentClient
from tests.network.host_network import APPLIED, HostNetwork, running
from tests.network.links import host, ifbs, limits, run, shaping, show
from tests.release import daemons
from tests.release.kernel_state import network_writes
from tests.support.waiting import wait_for

pytestmark = pytest.mark.isolated


@pytest.fixture
def node():
    with ExitStack() as stack:
        yield HostNetwork(stack)


@pytest.fixture
def pod(node):
    pod = node.in_cgroup(node.pod("web"))
    node.process(pod, "web")
    return running(pod)


@pytest.fixture
def run_release(release, folder):
    def run_release(pod):
        """Returns the pod's status, once the release's agent has had its turn."""
        socket = folder / "agent.sock"
        client = daemons.GrpcClient(release, socket)
        arguments = [
            "-m",
            "cachelet",
            "run",
            "--simulate",
            "skx",
            "--socket",
            socket,
            "--cgroup-root",
            "/sys/fs/cgroup",
        ]
        with daemons.running(arguments, release.environment(), folder / "agent.log", client.answers):
            with AgentClient(socket) as proxy:
                proxy.run_sandbox(pod)
            wait_for("its links", lambda: (client.status()["pods"].get(pod.key, {}).get("network") or {}).get("links"))
            return client.status()["pods"][pod.key]

    return run_release


def test_the_releases_layout_is_kept_edited_and_removed(node, pod, run_release):
    bare = host()
    run_release(pod)
    with network_writes() as writes:
        agent = node.agent()
        agent.tell(pod)
        agent.wait(10)
    assert (writes, shaping("web"), agent.outcome(pod)) == ([], (20, 10), APPLIED)
    agent.tell(pod := replace(pod, annotations=limits("4M", "2M")))
    assert (run_release(pod)["state"], shaping("web")) == ("Applied", (4, 2))
    agent.remove(pod)
    assert host() == bare


def test_a_cni_that_replaces_the_releases_qdisc_gets_the_shared_layout(node, pod, run_release):
    run_release(pod)
    run("tc qdisc delete dev web ingress", "tc qdisc add dev web clsact")
    agent = node.agent()
    agent.tell(pod)
    assert (shaping("web"), [name[:4] for name in ifbs()], agent.outcome(pod)) == ((20, 10), ["clex"], APPLIED)
    agent.remove(pod)
    assert "clsact" in [qdisc["kind"] for qdisc in show("tc qdisc show dev web")]


def test_a_rollback_keeps_the_limits_on_clsact(node, pod, run_release):
    node.agent().tell(pod)
    before = host()
    assert (run_release(pod)["reason"], host(), shaping("web")) == ("ForeignQdisc", before, (20, 10))
