"""Releases beside the checkout, on a real API server, kube-scheduler, kubelet and containerd."""

import json
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from tests.release.cluster_node import (
    EXTENDER_ADDRESS,
    RESCTRL,
    KubeletNode,
    add_node,
    clear,
    install_crds,
    pod,
    reservation,
    scheduler,
    simulated_agent,
    started_cluster,
    status_of,
    wait_for_phase,
)
from tests.release.comparison import assert_compatible
from tests.release.daemons import fetch, is_ready, metrics, running
from tests.release.kernel_state import network_writes, resctrl_state, resctrl_writes, token_buckets
from tests.release.local_node import exclusive
from tests.release.versions import CURRENT, unpack_wheel
from tests.support.cluster import KUBECONFIG, NODE
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = pytest.mark.isolated


@pytest.fixture(scope="module")
def _cluster():
    with started_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(_cluster):
    install_crds(_cluster, CURRENT)
    yield _cluster
    clear(_cluster)


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


def node_of(cluster, name):
    return wait_for(f"{name} to be bound", lambda: cluster.get("pod", name)["spec"].get("nodeName"))


def fits(node, annotations):
    """Ask the extender as kube-scheduler does."""
    manifest = pod("default/probe", annotations)
    manifest["metadata"]["uid"] = "probe"
    answer = json.loads(fetch(f"http://{EXTENDER_ADDRESS}/filter", {"Pod": manifest, "NodeNames": [node]}))
    assert not answer.get("Error")
    return answer["NodeNames"] == [node]


def test_upgrade_roll_back_and_upgrade_again(cluster, release, recording, folder):
    def published():
        pods = json.loads(cluster.kubectl("get", "pods", "--all-namespaces", "-o", "json"))["items"]
        return {
            "node": status_of(cluster, "resctrlnode", NODE),
            "reservations": [status_of(cluster, "cachereservation", name) for name in ("waiting", "used")],
            "conditions": {
                each["metadata"]["name"]: [c for c in each["status"]["conditions"] if c["type"].startswith("cachelet")]
                for each in pods
            },
        }

    node = KubeletNode(cluster, release, folder)
    install_crds(cluster, release)
    with node.simulator():
        with node.agent(release), scheduler(release, folder):
            node.start_pods()
            status, objects = node.client.status(), published()
        before, buckets, saved = resctrl_state(RESCTRL), token_buckets(), node.default_group_file.read_bytes()
        kinds = {group.split("-")[1] for group in before if group.startswith("cachelet-")}
        assert kinds == {"class", "ceiling", "shared", "pod", "exclusive", "reserved"}
        assert all(state["tasks"] for group, state in before.items() if "mon_groups" in group)
        assert sorted(buckets.values()) == [10, 20]

        # Helm never touches installed CRDs, so an upgrade may run on the old ones, and a rollback on the new.
        for version, crds in [(CURRENT, release), (release, CURRENT), (CURRENT, CURRENT)]:
            install_crds(cluster, crds)
            with (
                resctrl_writes(RESCTRL) as writes,
                network_writes() as tc_writes,
                node.agent(version, sweep_interval=0.3),
                scheduler(version, folder),
            ):
                node.wait_until_settled()
                time.sleep(1)  # This gives a sweep the chance to write. A slow machine cannot fail by it.
                assert_compatible(objects, published())
                # The first agent's count of a pod's threads may include those of runc, which have ended since.
                assert_compatible(status, node.client.status(), varying=["threads"])
                released = json.loads((recording / "output/metrics-agent-in-cluster.json").read_text())
                assert_compatible(released, metrics(node.metrics_address))
            assert (writes, tc_writes) == ([], []), version
            assert (resctrl_state(RESCTRL), token_buckets()) == (before, buckets), version
            assert node.default_group_file.read_bytes() == saved, version

        # The new agent is in charge of what the old one made, and a write would have been seen.
        with node.agent(CURRENT), scheduler(CURRENT, folder):
            node.wait_until_settled()
            with network_writes() as tc_writes:
                subprocess.run(["tc", "qdisc", "delete", "dev", max(buckets, key=buckets.get), "root"], check=True)
                wait_until_equal(token_buckets, buckets)
            assert any(write.startswith("set a qdisc") for write in tc_writes)
            cluster.apply(pod("default/late", exclusive(2), {"owns": "waiting"}))
            wait_for_phase(cluster, "waiting", "Succeeded")
            uid = cluster.get("pod", "late")["metadata"]["uid"]
            wait_for("the owner's group", (RESCTRL / f"cachelet-exclusive-{uid}").exists)
            released = json.loads((recording / "output/metrics-scheduler.json").read_text())
            assert_compatible(released, metrics(EXTENDER_ADDRESS))
            cluster.kubectl("delete", "pod", "limited")
            wait_until_equal(token_buckets, {})


@pytest.mark.parametrize("older", ["agent", "scheduler"])
def test_an_agent_and_a_scheduler_of_different_versions(cluster, release, folder, older):
    agent, extender = (release, CURRENT) if older == "agent" else (CURRENT, release)

    def exclusive_groups():
        groups = status_of(cluster, "resctrlnode", "mixed").get("groups", ())
        return sorted((group["kind"], group["exclusiveWays"]) for group in groups if group["exclusiveWays"])

    add_node(cluster, "mixed")
    with (
        simulated_agent(agent, folder, "mixed"),
        scheduler(extender, folder, "--config", release.source / "examples/scheduler.yaml"),
    ):
        wait_for("the scheduler to know the node", lambda: fits("mixed", exclusive(8)))
        assert fits("mixed", {"cachelet.io/class": "gold"})
        assert not fits("mixed", {"cachelet.io/class": "unknown"})

        cluster.apply(pod("default/first", exclusive(3) | {"cachelet.io/scheduling-profile": "packed"}, **on("mixed")))
        cluster.apply(reservation("next", "mixed", 4))
        wait_until_equal(exclusive_groups, [("exclusive", 3), ("reserved", 4)])
        assert (fits("mixed", exclusive(1)), fits("mixed", exclusive(2))) == (True, False)

        cluster.apply(pod("default/owner", exclusive(4), {"owns": "next"}))
        assert node_of(cluster, "owner") == "mixed"
        wait_for_phase(cluster, "next", "Succeeded")
        wait_until_equal(exclusive_groups, [("exclusive", 3), ("exclusive", 4)])


def test_a_released_agent_and_scheduler_serve_the_replicas_of_a_reservation(cluster, release, folder):
    def groups():
        found = status_of(cluster, "resctrlnode", "replicated").get("groups", ())
        return [group["kind"] for group in found if group["exclusiveWays"]]

    add_node(cluster, "replicated")
    with simulated_agent(release, folder, "replicated"):
        with scheduler(CURRENT, folder):
            body = reservation("three", "replicated", 2)
            cluster.apply(body | {"spec": body["spec"] | {"replicas": 3}})
            wait_until_equal(groups, ["reserved"] * 3)
        with scheduler(release, folder):
            for name in "abc":
                cluster.apply(pod(f"default/{name}", exclusive(2), {"owns": "three"}))
            wait_until_equal(groups, ["exclusive"] * 3)
            phases = ("get", "cres", "-o=jsonpath={..phase}")
            wait_until_equal(lambda: cluster.kubectl(*phases).split(), ["Succeeded"] * 3)
        with scheduler(CURRENT, folder):
            wait_until_equal(lambda: status_of(cluster, "cachereservation", "three")["availableReplicas"], 0)


def store(cluster, stored, name, **status):
    """Create a recorded object. The API server refuses it if the CRD lacks one of its fields."""
    body = {key: value for key, value in stored.items() if key != "status"} | {"metadata": {"name": name}}
    created = cluster.kubectl("create", "--validate=strict", "-o", "json", "-f", "-", stdin=json.dumps(body))
    body = json.loads(created) | {"status": stored["status"] | status}
    cluster.kubectl("replace", "--validate=strict", "--subresource=status", "-f", "-", stdin=json.dumps(body))
    found = cluster.get(stored["kind"], name)
    assert found["status"] == body["status"]
    assert_compatible(stored.get("spec"), found.get("spec"))


def test_stored_objects_lose_no_field_and_lead_to_the_same_decisions(cluster, release, recording, folder):
    node, waiting, used = (
        json.loads((recording / f"{name}.json").read_text())
        for name in ("resctrlnode", "cachereservation-waiting", "cachereservation-used")
    )
    add_node(cluster, "stored")
    alive = node["status"]["agent"] | {"heartbeatTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
    store(cluster, node, "stored", agent=alive)
    store(cluster, waiting, "waiting", nodeName="stored")
    store(cluster, used, "used", nodeName="stored")
    requests = [*map(exclusive, range(1, 10)), *({"cachelet.io/class": name} for name in ("gold", "unknown"))]
    with scheduler(release, folder):
        decisions = [fits("stored", request) for request in requests]
    assert set(decisions[:9]) == {True, False}

    with scheduler(CURRENT, folder):
        assert [fits("stored", request) for request in requests] == decisions
        cluster.apply(pod("default/owner", exclusive(2), {"owns": "waiting"}))
        assert node_of(cluster, "owner") == "stored"
        wait_for_phase(cluster, "waiting", "Succeeded")


def test_the_example_plugin(cluster, release, folder):
    unpack_wheel(release.source / "examples/scheduler-plugin", folder / "site")
    config = {
        "apiVersion": "cachelet.io/v1alpha1",
        "kind": "SchedulerConfig",
        "plugins": [{"type": "maintenance", "parameters": {"label": "example.com/maintenance"}}],
        "profiles": [{"name": "careful", "plugins": [{"pluginRef": "maintenance"}]}],
    }
    (folder / "scheduler.yaml").write_text(json.dumps(config))
    add_node(cluster, "serviced")
    cluster.kubectl("label", "node", "serviced", "example.com/maintenance=")
    with scheduler(CURRENT, folder, "--config", folder / "scheduler.yaml", import_from=[folder / "site"]):
        cluster.apply(pod("default/careful", {"cachelet.io/scheduling-profile": "careful"}, **on("serviced")))
        wait_until_equal(lambda: {reason for _, reason in cluster.events("careful")}, {"WaitingForMaintenance"})
        cluster.kubectl("label", "node", "serviced", "example.com/maintenance-")
        assert node_of(cluster, "careful") == "serviced"


def test_the_example_of_a_profile_in_code(cluster, release, folder):
    # The example runs in a pod, so it gets the lab's login where a pod has its own. Under isolate, /run is private.
    kubeconfig = yaml.safe_load(KUBECONFIG.read_text())
    (account := Path("/run/secrets/kubernetes.io/serviceaccount")).mkdir(parents=True, exist_ok=True)
    (account / "token").write_text(kubeconfig["users"][0]["user"]["token"])
    (account / "ca.crt").write_text(Path(kubeconfig["clusters"][0]["cluster"]["certificate-authority"]).read_text())
    environment = CURRENT.environment() | {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "443"}
    example = ["-c", release.example("scheduler.md")]
    spread = {"cachelet.io/scheduling-profile": "spread"}

    add_node(cluster, "spread")
    with (
        simulated_agent(CURRENT, folder, "spread"),
        running(example, environment, folder / "scheduler.log", lambda: is_ready(EXTENDER_ADDRESS)),
    ):
        wait_for("the scheduler to know the node", lambda: fits("spread", exclusive(8) | spread))
        assert not fits("spread", exclusive(9) | spread)
        cluster.apply(pod("default/spread", exclusive(2) | spread))
        assert node_of(cluster, "spread") == "spread"
