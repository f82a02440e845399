"""From `kubectl apply` through the real scheduler, kubelet and containerd to the agent, on the simulator."""

from dataclasses import dataclass

import pytest

from tests.lab.placement import NO_SWEEP, koordinator
from tests.lab.simulated import wait_for_masks
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.cluster import Cluster
from tests.support.containerd import NRI_SOCKET
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.isolated, pytest.mark.usefixtures("simulated_skx")]


@dataclass(frozen=True)
class BestEffortPod:
    uid: str

    @property
    def cgroup_parent(self) -> str:
        return f"/kubepods/besteffort/pod{self.uid}"


def test_an_applied_pod_has_its_group_until_it_is_deleted(containerd, tmp_path):
    with Cluster() as cluster, Agent(tmp_path, *NO_SWEEP, nri_socket=NRI_SOCKET):
        cluster.start_kubelet()
        cluster.apply_pod("web", koordinator((20, 80), 30))
        wait_for("the pod to run", lambda: cluster.get("pod", "web")["status"]["phase"] == "Running", 120)
        pod = BestEffortPod(cluster.get("pod", "web")["metadata"]["uid"])
        assert len(kernel.threads(pod.cgroup_parent)) == 2
        wait_for_masks({pod: 0x1F8})

        cluster.kubectl("delete", "pod", "web")
        wait_for_masks({})
