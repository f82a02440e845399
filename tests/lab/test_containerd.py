"""The NRI plugin against real containerd 1.7 and 2.1, on the simulator."""

import signal
from pathlib import Path

import grpc
import pytest

from cachelet.tools.doctor import runtimes
from cachelet.tools.doctor.host import Host
from tests.lab.placement import NO_SWEEP, koordinator
from tests.lab.simulated import wait_for_masks
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.containerd import NRI_SOCKET, SOCKET, VERSIONS, Containerd
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.isolated, pytest.mark.usefixtures("simulated_skx")]

LOW, MIDDLE, HIGH = koordinator((0, 30), 30), koordinator((20, 80), 30), koordinator((50, 100), 30)


@pytest.fixture(scope="module", params=VERSIONS)
def _containerd(request):
    with Containerd(request.param) as containerd:
        assert containerd.cri.call("Version").runtime_version.lstrip("v").startswith(request.param)
        yield containerd


@pytest.fixture
def agent(containerd, tmp_path):
    with Agent(tmp_path, *NO_SWEEP, config="", nri_socket=NRI_SOCKET) as agent:
        yield agent


@pytest.fixture
def strict_agent(containerd, tmp_path):
    config = "onFailure: Fail"
    with Agent(tmp_path, *NO_SWEEP, config=config, nri_socket=NRI_SOCKET) as agent:
        yield agent


def test_a_pods_whole_life(containerd, agent):
    pod = containerd.run_pod("web", MIDDLE, host_network=False)
    wait_for_masks({pod: 0x1F8})

    init = containerd.run_container(pod, name="init")
    wait_for_masks({pod: 0x1F8})
    containerd.stop_container(init)

    containerd.run_container(pod, ["sh", "-c", "sleep 3600 & sleep 3600 & wait"])
    wait_for("the shell's children", lambda: len(kernel.threads(pod.cgroup_parent)) == 4)
    containerd.run_container(pod, name="sidecar")
    wait_for_masks({pod: 0x1F8})

    containerd.stop_pod(pod)  # kubelet may take a minute more to remove it
    wait_for_masks({})
    containerd.remove_pod(pod)
    wait_for_masks({})


def test_pods_come_and_go_around_a_restart_of_containerd(containerd, agent):
    stays, goes, stops = (containerd.run_pod(*pod) for pod in [("stays", LOW), ("goes", MIDDLE), ("stops", MIDDLE)])
    containerd.run_container(stays)
    wait_for_masks({stays: 0xF, goes: 0x1F8, stops: 0x1F8})

    containerd.stop()
    wait_for("the agent to miss containerd", lambda: not agent.status()["sources"]["nri"]["connected"])
    wait_for_masks({stays: 0xF, goes: 0x1F8, stops: 0x1F8})

    agent.process.send_signal(signal.SIGSTOP)  # so that it hears of the next four only by Synchronize
    containerd.start()
    containerd.remove_pod(goes)
    containerd.stop_pod(stops)
    comes = containerd.run_pod("comes", HIGH)
    containerd.run_container(comes)
    agent.process.send_signal(signal.SIGCONT)
    wait_for_masks({stays: 0xF, comes: 0x7C0})

    later = containerd.run_pod("later", MIDDLE)
    containerd.run_container(later)
    containerd.remove_pod(stays)
    wait_for_masks({comes: 0x7C0, later: 0x1F8})


def test_pods_for_which_no_hook_is_called_are_found_over_cri(containerd, tmp_path):
    containerd.run_container(before := containerd.run_pod("before", LOW))
    containerd.stop_pod(containerd.run_pod("finished", HIGH))
    with Agent(tmp_path, *NO_SWEEP, "--exec-events", "none", "--cri-socket", SOCKET):
        wait_for_masks({before: 0xF})
        after = containerd.run_pod("after", MIDDLE)
        wait_for_masks({before: 0xF, after: 0x1F8})
        containerd.run_container(after)
        containerd.stop_pod(before)
        wait_for_masks({after: 0x1F8})


def test_by_default_a_request_that_cannot_be_met_costs_no_container(containerd, agent):
    for name, cache, state in [("rejected", "plenty", "Rejected"), ("degraded", "3ways", "Degraded")]:
        pod = containerd.run_pod(name, {"cachelet.io/cache": cache, "cachelet.io/bandwidth": "4GB/s"})
        assert containerd.exec(containerd.run_container(pod), "echo", "alive") == "alive\n"
        assert agent.status()["pods"][pod.key]["state"] == state


@pytest.mark.parametrize(
    ("annotations", "reason"),
    [
        pytest.param({"cachelet.io/cache": "plenty"}, "cachelet.io/cache", id="rejected"),
        pytest.param({"cachelet.io/bandwidth": "4GB/s"}, "bandwidthCapacity", id="degraded"),
    ],
)
def test_on_failure_fail_refuses_the_container_but_not_the_sandbox(containerd, strict_agent, annotations, reason):
    pod = containerd.run_pod("unlucky", annotations)
    with pytest.raises(grpc.RpcError) as refusal:
        containerd.run_container(pod)
    assert reason in refusal.value.details()
    assert len(kernel.threads(pod.cgroup_parent)) == 1  # the pause process

    for name, request in {"lucky": LOW, "plain": {}}.items():
        assert containerd.exec(containerd.run_container(containerd.run_pod(name, request)), "echo", "ok") == "ok\n"


def test_on_failure_fail_spares_a_pod_that_has_already_started_a_container(containerd, agent):
    pod = containerd.run_pod("settled", {"cachelet.io/bandwidth": "4GB/s"})
    containerd.run_container(pod)
    agent.kill()
    agent.write_config("onFailure: Fail")
    agent.start()

    assert containerd.exec(containerd.run_container(pod, name="sidecar"), "echo", "ok") == "ok\n"
    with pytest.raises(grpc.RpcError, match="bandwidthCapacity"):
        containerd.run_container(containerd.run_pod("new", {"cachelet.io/bandwidth": "4GB/s"}))


def test_goresctrls_annotations_work_once_containerd_ignores_them(containerd, tmp_path):
    prefix = "rdt.resources.beta.kubernetes.io/"
    config = "goresctrlAnnotations: true\nclasses: {gold: {cache: 8ways}, batch: {cache: 2ways}}"
    with Agent(tmp_path, *NO_SWEEP, config=config, nri_socket=NRI_SOCKET) as agent:
        pod = containerd.run_pod("web", {f"{prefix}pod": "gold", f"{prefix}container.envoy": "batch"})
        with pytest.raises(grpc.RpcError, match="RDT"):
            containerd.run_container(pod, name="app")
        assert goresctrl_finding() == "problem"

        containerd.stop()
        containerd.start('[plugins."io.containerd.grpc.v1.cri".containerd]\nignore_rdt_not_enabled_errors = true\n')
        try:
            assert goresctrl_finding() == "ok"
            wait_for("the agent to connect", lambda: agent.status()["sources"].get("nri", {}).get("connected"))
            for name, group in ("app", "cachelet-class-gold"), ("envoy", "cachelet-class-batch"):
                pid = str(containerd.pid(containerd.run_container(pod, name=name)))
                tasks = Path("/sys/fs/resctrl", group, "tasks")
                wait_for(f"{name} in {group}", lambda pid=pid, tasks=tasks: pid in tasks.read_text().split())
        finally:
            containerd.stop()
            containerd.start()


def goresctrl_finding():
    """What `doctor` makes of the running containerd's config."""
    (finding,) = runtimes.goresctrl_pods(runtimes.read_configs(Host(Path("/"))))
    return finding.level
