"""`cachelet.io/domains: pinned` under a real kubelet with the static CPU policy, on the mounted simulator."""

import json
import os

import pytest

from tests.lab import simulated
from tests.lab.placement import NO_SWEEP
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.cluster import KUBECONFIG, NODE, Cluster, pod_manifest
from tests.support.containerd import NRI_SOCKET
from tests.support.needs import need
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = pytest.mark.isolated

CPUS = range(os.cpu_count())
PROFILE = {
    "apiVersion": "cachelet.io/v1alpha1",
    "kind": "HardwareProfile",
    "cpus": len(CPUS),
    "l3": {"domains": list(CPUS), "cpus": {n: str(n) for n in CPUS}, "ways": 8, "sizeBytes": 8 << 20, "closids": 4},
}


def test_only_the_domain_of_the_cpu_that_kubelet_chose_is_reserved(containerd, tmp_path):
    need(len(CPUS) > 1, "needs two CPUs, as kubelet keeps one shared")
    (profile := tmp_path / "profile.json").write_text(json.dumps(PROFILE))
    asks = {"cachelet.io/cache": "2ways", "cachelet.io/exclusive": "true", "cachelet.io/domains": "pinned"}
    manifest = pod_manifest("db", asks)
    (template,) = manifest["spec"]["containers"]
    manifest["spec"]["containers"] = [
        {**template, "name": name, "resources": {"limits": {"cpu": cpu, "memory": "64Mi"}}}
        for name, cpu in (("proxy", "100m"), ("app", "1"))
    ]
    flags = (*NO_SWEEP, "--kubeconfig", KUBECONFIG, "--node-name", NODE)
    with simulated.mounted(str(profile)), Cluster() as cluster:
        cluster.start_kubelet(cpuManagerPolicy="static", kubeReserved={"cpu": "100m"}, cpuManagerReconcilePeriod="1s")
        with Agent(tmp_path, *flags, config="exclusive: {max: 2ways}", nri_socket=NRI_SOCKET):
            cluster.apply(manifest)
            wait_for("the pod to run", lambda: cluster.get("pod", "db")["status"]["phase"] == "Running", 120)
            found = cluster.get("pod", "db")
            ids = {
                each["name"]: each["containerID"].partition("://")[2] for each in found["status"]["containerStatuses"]
            }
            (cpu,) = os.sched_getaffinity(containerd.pid(ids["app"]))
            wait_until_equal(lambda: os.sched_getaffinity(containerd.pid(ids["proxy"])), set(CPUS) - {cpu})

            group = f"cachelet-exclusive-{found['metadata']['uid']}"
            wait_until_equal(lambda: kernel.schemata(group), {"L3": [0x3 if n == cpu else 0xFF for n in CPUS]})
            wait_until_equal(
                lambda: kernel.schemata(kernel.DEFAULT), {"L3": [0xFC if n == cpu else 0xFF for n in CPUS]}
            )
            assert containerd.pid(ids["app"]) in kernel.tasks(group)
            wait_until_equal(lambda: cluster.verdict("db"), "True Applied")
