"""`plan` predicts what a running agent does."""

import json
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cachelet.resctrl import schemata
from cachelet.resctrl.tree import label, read_tree
from cachelet.tools.debug.daemon import simulated_daemon
from cachelet.tools.debug.pods import PodSpec
from tests.support import workloads
from tests.support.waiting import wait_until_equal

PODS = st.lists(
    workloads.pods() | workloads.pods(exclusive=True), min_size=3, max_size=9, unique_by=lambda pod: pod.uid
)
RESOURCES = {"BestEffort": {}, "Burstable": {"requests": {"cpu": "1"}}}
PREDICTED_KEYS = ("state", "reason", "message", "group", "class", "asked", "values", "granted", "exclusiveWays")


def manifest(pod):
    metadata = {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid, "annotations": pod.annotations}
    return {"kind": "Pod", "metadata": metadata, "spec": {"containers": [{"resources": RESOURCES[pod.qos]}]}}


def predicted_part(document):
    pods = {key: {name: pod[name] for name in PREDICTED_KEYS} for key, pod in document["pods"].items()}
    return pods, {name: document[name] for name in ("groups", "classes", "slots", "exclusiveWays", "hardware")}


@pytest.mark.slow
@pytest.mark.timeout(900)
@settings(max_examples=settings().max_examples // 4, suppress_health_check=list(HealthCheck))
@given(machine=workloads.MACHINES, config=workloads.CONFIGS, pods=PODS)
def test_plan_and_a_running_daemon_agree_on_the_same_pods(cachelet, tmp_path, machine, config, pods):
    with simulated_daemon(machine, config) as daemon:
        started = [replace(p, uid=daemon.runtime.start(PodSpec(p.key, p.annotations, qos=p.qos)).uid) for p in pods]
        (tmp_path / "config.json").write_text(config)
        (tmp_path / "pods.json").write_text(json.dumps([*map(manifest, started)]))
        files = "--config", tmp_path / "config.json", "-f", tmp_path / "pods.json"
        plan = cachelet("plan", "--profile", machine, *files, "-o", "json").json

        wait_until_equal(lambda: predicted_part(daemon.runtime.client.status()), predicted_part(plan), seconds=20)
        in_the_kernel = {
            label(name): schemata.spell(group.schemata) for name, group in read_tree(daemon.kernel).items()
        }
        assert in_the_kernel == {name: group["schemata"] for name, group in plan["groups"].items()}
        for pod in started:
            assert cachelet("explain", pod.uid, "--socket", daemon.socket).code == 0
