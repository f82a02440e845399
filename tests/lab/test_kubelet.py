"""From `kubectl apply` through the real scheduler, kubelet and containerd to the agent, on the simulator."""

import json
import os
import signal
from contextlib import suppress
from dataclasses import dataclass

import pytest

from cachelet.kube.api import Api
from tests.lab.placement import NO_SWEEP, koordinator
from tests.lab.simulated import wait_for_masks
from tests.network.links import ifbs, limits, shaping, show
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.cluster import KUBECONFIG, NODE, Cluster, pod_manifest
from tests.support.containerd import NRI_SOCKET
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = [pytest.mark.isolated, pytest.mark.usefixtures("simulated_skx")]

WITH_API = ("--kubeconfig", KUBECONFIG, "--node-name", NODE)


@dataclass(frozen=True)
class BestEffortPod:
    uid: str

    @property
    def cgroup_parent(self) -> str:
        return f"/kubepods/besteffort/pod{self.uid}"


@pytest.fixture(scope="module")
def cluster(_containerd):
    with Cluster() as cluster:
        cluster.start_kubelet()
        yield cluster


def running(cluster, name) -> BestEffortPod:
    wait_for(f"{name} to run", lambda: cluster.get("pod", name)["status"]["phase"] == "Running", 120)
    return BestEffortPod(cluster.get("pod", name)["metadata"]["uid"])


def network_limits() -> list[tuple[float, float]]:
    return [found for link in show("ip link show type veth") if any(found := shaping(link["ifname"]))]


def test_an_applied_pod_has_its_group_until_it_is_deleted(cluster, tmp_path):
    with Agent(tmp_path, *NO_SWEEP, nri_socket=NRI_SOCKET):
        cluster.apply_pod("web", koordinator((20, 80), 30))
        pod = running(cluster, "web")
        assert len(kernel.threads(pod.cgroup_parent)) == 2
        wait_for_masks({pod: 0x1F8})

        cluster.kubectl("delete", "pod", "web")
        wait_for_masks({})


@pytest.mark.parametrize("flags", [(), WITH_API], ids=["NRI alone", "NRI and the API server"])
def test_exclusive_ways_stay_with_a_pod_whose_sandbox_is_made_again(cluster, containerd, tmp_path, flags):
    def restarts():
        [container] = cluster.get("pod", "owner")["status"]["containerStatuses"]
        return "running" in container["state"] and container["restartCount"]

    def pause_process(pod):
        [sandbox] = (s for s in containerd.cri.call("ListPodSandbox").items if s.metadata.uid == pod.uid)
        status = containerd.cri.call("PodSandboxStatus", pod_sandbox_id=sandbox.id, verbose=True)
        return json.loads(status.info["info"])["pid"]

    request = {"cachelet.io/cache": "3ways", "cachelet.io/exclusive": "true"}
    with Agent(tmp_path, *NO_SWEEP, *flags, config="exclusive: {max: 3ways}", nri_socket=NRI_SOCKET):
        cluster.apply_pod("owner", request | limits("20M", "10M"))
        owner = running(cluster, "owner")
        cluster.apply_pod("waiter", request)
        waiter = running(cluster, "waiter")

        os.kill(pause_process(owner), signal.SIGKILL)
        wait_for("kubelet to start the pod again", restarts, 120)
        group = f"cachelet-exclusive-{owner.uid}"
        assert kernel.control_groups() == {group}
        wait_for("its threads", lambda: set(kernel.tasks(group)) == set(kernel.threads(owner.cgroup_parent)))
        assert network_limits() == [(20, 10)]
        assert [event for event in cluster.events("owner") if event[0] == "Warning"] == []

        cluster.kubectl("delete", "pod", "owner")
        wait_for_masks({waiter: 0x7})
        cluster.kubectl("delete", "pod", "waiter")
        wait_for_masks({})


def test_without_nri_a_force_deleted_pod_that_ignores_sigterm_keeps_its_limits(cluster, tmp_path):
    with Agent(tmp_path, *NO_SWEEP, *WITH_API):
        manifest = pod_manifest(
            "stubborn", koordinator((20, 80), 30) | limits("20M", "10M"), terminationGracePeriodSeconds=600
        )
        manifest["spec"]["containers"][0]["command"] = ["sleep", "3600"]  # As pid 1 it ignores SIGTERM.
        cluster.apply(manifest)
        stubborn = running(cluster, "stubborn")
        wait_for_masks({stubborn: 0x1F8})

        cluster.kubectl("delete", "pod", "stubborn", "--wait=false")
        cluster.kubectl("delete", "pod", "stubborn", "--force", "--grace-period=0")
        cluster.apply_pod("later", koordinator((0, 30), 30))  # Once this is placed, the agent has seen the deletion.
        later = running(cluster, "later")
        assert kernel.threads(stubborn.cgroup_parent)
        wait_for_masks({stubborn: 0x1F8, later: 0xF})
        assert network_limits() == [(20, 10)]

        for pid in kernel.threads(stubborn.cgroup_parent):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_for_masks({later: 0xF})
        wait_until_equal(ifbs, [])
        cluster.kubectl("delete", "pod", "later")
        wait_for_masks({})


def test_with_the_api_server_alone_each_kind_of_container_gets_its_own_group(cluster, tmp_path):
    def masks():
        status = cluster.get("pod", "parts")["status"]
        found = {}
        for each in (c for key in status if key.lower().endswith("containerstatuses") for c in status[key]):
            tids = kernel.threads(f"{pod.cgroup_parent}/{each.get('containerID', 'none').rpartition('/')[2]}")
            for group in (name for name in kernel.control_groups() if tids & kernel.tasks(name)):
                found[each["name"]] = (kernel.schemata(group) or {"L3": [0]})["L3"][0]
        return found

    ways = {"": 4, ".init": 5, ".envoy": 1, ".debug": 2}
    manifest = pod_manifest("parts", {f"cachelet.io/cache{name}": f"{count}ways" for name, count in ways.items()})
    main = manifest["spec"]["containers"][0]
    init, sidecar = {"name": "init", "command": ["true"]}, {"name": "envoy", "restartPolicy": "Always"}
    manifest["spec"]["initContainers"] = [main | init, main | sidecar]
    with Agent(tmp_path, *NO_SWEEP, *WITH_API):
        cluster.apply(manifest)
        pod = running(cluster, "parts")
        wait_until_equal(masks, {"main": 0xF, "envoy": 0x1})
        wait_until_equal(lambda: cluster.verdict("parts"), "False UnknownContainer")

        patch = {"spec": {"ephemeralContainers": [main | {"name": "debug"}]}}
        ephemeral = "/api/v1/namespaces/default/pods/parts/ephemeralcontainers"
        Api(KUBECONFIG).patch(ephemeral, patch)
        cluster.kubectl("annotate", "pod", "parts", "--overwrite", "cachelet.io/cache.envoy=3ways")
        wait_until_equal(masks, {"main": 0xF, "envoy": 0x7, "debug": 0x3})
        wait_until_equal(lambda: cluster.verdict("parts"), "True Applied")
        wait_until_equal(lambda: len(kernel.control_groups()), 3)  # The init container's is gone.

        cluster.kubectl("delete", "pod", "parts")
        wait_for_masks({})
