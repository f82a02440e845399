"""Containers with keys of their own through the gRPC hooks, in a plain tree with each runtime's and driver's names."""

import subprocess
from contextlib import ExitStack

import pytest

from cachelet.pod import Pod
from cachelet.runtime.client import Refused
from tests.support.agent import Agent
from tests.support.waiting import wait_for

UID = "0a1b2c3d-1111-2222-3333-444455556666"
CGROUPFS = f"kubepods/pod{UID}"
SYSTEMD = f"kubepods.slice/kubepods-pod{UID.replace('-', '_')}.slice"


@pytest.fixture
def agent(tmp_path):
    (tmp_path / "cgroup").mkdir()
    with Agent(tmp_path, "--simulate", "skx", "--cgroup-root", tmp_path / "cgroup", config="onFailure: Fail") as agent:
        yield agent


@pytest.mark.parametrize(
    ("parent", "folder"),
    [(CGROUPFS, "{}"), (CGROUPFS, "crio-{}"), (SYSTEMD, "cri-containerd-{}.scope"), (SYSTEMD, "crio-{}.scope")],
)
def test_a_containers_threads_go_to_its_own_group(agent, tmp_path, parent, folder):
    pod = Pod(UID, "shop", "web", annotations={"cachelet.io/cache.envoy": "1ways"}, cgroup_parent=f"/{parent}")
    with agent.client() as proxy, ExitStack() as stack:
        proxy.run_sandbox(pod)
        for name in ("app", "envoy"):
            proxy.create_container(pod, name)
            process = stack.enter_context(subprocess.Popen(["sleep", "600"]))
            stack.callback(process.kill)
            (cgroup := tmp_path / "cgroup" / parent / folder.format(f"id-{name}")).mkdir(parents=True)
            (cgroup / "cgroup.procs").write_text(f"{process.pid}\n")
            proxy.start_container(pod, name, f"id-{name}")
        status = wait_for("the pod", lambda: (found := agent.status()["pods"]["shop/web"])["inForce"] and found)
    envoy = status["containers"]["envoy"]
    assert (envoy["granted"], envoy["threads"]) == ("L3=1 MB=100", {"placed": 1, "total": 1})
    assert (status["state"], status["threads"]["total"], list(status["containers"])) == ("Applied", 2, ["envoy"])


def test_a_later_containers_invalid_key_refuses_the_first_container(agent):
    pod = Pod(UID, "shop", "web", annotations={"cachelet.io/class.envoy": "nonesuch"})
    with agent.client() as proxy, pytest.raises(Refused, match="UnknownClass: container envoy"):
        proxy.create_container(pod, "app")
