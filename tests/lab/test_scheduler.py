"""The extender under the real kube-scheduler and API server, with agents on simulated nodes."""

import json
import random
import signal
import subprocess
import sys
import time
import zipfile

import pytest

from cachelet.kube.api import ApiError, path_of
from tests.support.api_tap import ApiTap
from tests.support.paths import ROOT
from tests.support.scheduler import OURS, PODS, Extender, Fleet, asking, call
from tests.support.soak import scaled
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = pytest.mark.isolated

CONFIG = "exclusive: {max: 50%}\nbandwidthCapacity: 40GB/s\nclasses: {batch: {cache: 0-30%}}"
ON_SMALL = {"nodeSelector": {"kubernetes.io/hostname": "small"}}
SHORTAGES = {"NoFreeSlot", "NoFreeWays", "SharedBandwidth", "PoolTooSmall"}
NO_SLOT = "cachelet: no free control group"


@pytest.fixture(scope="module")
def _fleet():
    with Fleet() as fleet:
        fleet.add_node("small", "spr:cdp,cdpl2", CONFIG)  # three slots, and the class has one
        fleet.add_node("skx", "skx", CONFIG)
        fleet.add_node("amd", "amd:cdp", CONFIG)
        fleet.add_node("stock", "skx-stock", CONFIG)
        fleet.add_node("bare")
        yield fleet


@pytest.fixture
def fleet(_fleet):
    yield _fleet
    _fleet.clear()


@pytest.fixture
def extender(fleet):
    with Extender() as extender:
        yield extender


def exclusive(ways):
    return asking(cache=f"{ways}ways", exclusive="true")


def wait_for_refusal(fleet, pod, reason):
    wait_for(f"{pod} to be refused with {reason!r}", lambda: reason in fleet.why_pending(pod))


def filter_calls(extender):
    return extender.metric("cachelet_scheduler_request_duration_seconds_count", verb="filter")


def test_twenty_pods_race_for_the_last_slot(fleet, extender):
    fleet.add_pod("running", exclusive(1), **ON_SMALL)
    fleet.node_of("running")
    competing = [f"competing-{number}" for number in range(20)]
    for name in competing:
        fleet.add_pod(name, exclusive(1), schedulingGates=[{"name": "test/start"}], **ON_SMALL)
    for name in competing:
        fleet.api.patch(f"{PODS}/{name}", {"spec": {"schedulingGates": None}})

    def winners():
        return [name for name, node in fleet.placements().items() if node and name in competing]

    def settled():
        losers = [name for name in competing if name not in winners()]
        return all(f"1 {NO_SLOT}" in fleet.why_pending(name) for name in losers) and winners()

    for _ in range(2):
        (winner,) = wait_for("one to win and the rest to be refused", settled)
        time.sleep(1)
        calls = filter_calls(extender)
        time.sleep(3)
        assert filter_calls(extender) - calls < len(competing), "the rejected pods spin"
        assert winners() == [winner]
        began = time.monotonic()
        fleet.delete_pod(winner)
        competing.remove(winner)
        wait_for("another to bind", winners)
        print(f"another was bound {time.monotonic() - began:.2f} s after the deletion")
    assert len(winners()) == 1


def test_no_pod_that_it_places_lacks_capacity(fleet, extender):
    rng, names = random.Random(8), iter(f"pod-{number}" for number in range(10_000))
    requests = [
        lambda: exclusive(rng.randint(1, 4)),
        lambda: asking(cache=f"{rng.randint(1, 10)}ways"),
        lambda: asking(bandwidth=f"{rng.randint(1, 9)}0%"),
        lambda: asking(cache=rng.choice(["0-50%", "50-100%", "12Mi"]), bandwidth="50%"),
        lambda: asking(class_="batch"),
        dict,
    ]
    refused = 0
    for _ in range(scaled(4, 40)):
        for _ in range(20):
            fleet.add_pod(next(names), rng.choice(requests)())
        wait_for(
            "each to be bound or refused",
            lambda: all(n or "nodes are" in fleet.why_pending(p) for p, n in fleet.placements().items()),
        )
        placed = {pod: node for pod, node in fleet.placements().items() if node}
        refused += len(fleet.placements()) - len(placed)
        for node, agent in fleet.agents.items():
            mine = {f"default/{pod}" for pod in placed if placed[pod] == node}
            wait_for(f"{node} to know its pods", lambda agent=agent, mine=mine: mine <= agent.status()["pods"].keys())
            lacking = {key: pod for key, pod in agent.status()["pods"].items() if pod["reason"] in SHORTAGES}
            assert not lacking
        for pod in rng.sample(sorted(fleet.placements()), 8):
            fleet.delete_pod(pod)
    assert refused, "the workload never filled the fleet"


def test_a_pod_waits_until_each_of_its_containers_has_a_slot(fleet, extender):
    containers = [{"name": name, "image": "unused"} for name in ("app", "log")]
    fleet.add_pod("running", exclusive(1), **ON_SMALL)
    fleet.node_of("running")
    fleet.add_pod("web", exclusive(2) | {"cachelet.io/cache.log": "1ways"}, containers=containers, **ON_SMALL)
    wait_for_refusal(fleet, "web", NO_SLOT)
    fleet.delete_pod("running")
    assert fleet.node_of("web") == "small"
    wait_until_equal(lambda: sorted(group["exclusiveWays"] for group in fleet.groups("small").values()), [1, 2])


def test_each_node_is_dropped_for_its_own_reason(fleet, extender):
    fleet.add_pod("huge", asking(cache="14ways", exclusive="true"))
    fleet.add_pod("typo", asking(bandwidth="30"))
    fleet.add_pod("lost", asking(scheduling_profile="defualt"))
    fleet.add_pod("plain", nodeSelector={"kubernetes.io/hostname": "bare"})
    wait_for_refusal(fleet, "huge", "1 cachelet: no agent is running on the node")
    assert "lacks the hardware (cachelet.io/cache: this node has no L3" in fleet.why_pending("huge")
    assert "2 cachelet: more exclusive ways than the node's exclusive.max" in fleet.why_pending("huge")
    wait_for_refusal(fleet, "typo", "4 cachelet: the node would reject it (cachelet.io/bandwidth: ")
    wait_for_refusal(fleet, "lost", "did you mean 'default'?")
    assert fleet.node_of("plain") == "bare"
    wait_until_equal(lambda: {reason for reason, _ in fleet.events("typo")}, {"NoNodeFits"})
    assert not any("%!" in message for _, message in fleet.events("typo", "default-scheduler"))


def test_equal_pods_gather_in_one_group(fleet, extender):
    fleet.add_pod("first", asking(cache="2ways"))
    node = fleet.node_of("first")
    for number in range(4):
        fleet.add_pod(f"next-{number}", asking(cache="2ways"))
    assert {fleet.node_of(f"next-{number}") for number in range(4)} == {node}


def test_a_pod_is_requeued_for_capacity_that_only_we_can_see_even_after_a_restart(fleet, extender):
    fleet.add_pod("wide", exclusive(10), **ON_SMALL)
    wait_for_refusal(fleet, "wide", "exclusive.max")
    extender.kill()
    extender.start()
    wait_until_equal(lambda: extender.metric("cachelet_scheduler_waiting_pods"), 1)
    try:
        fleet.agents["small"].reload(CONFIG.replace("50%", "10ways"))
        assert fleet.node_of("wide") == "small"
    finally:
        fleet.agents["small"].reload(CONFIG)


def test_preemption_is_vetoed_unless_it_frees_what_the_pod_needs(fleet, extender):
    fleet.api.create(path_of("scheduling.k8s.io/v1", "priorityclasses"), {"metadata": {"name": "high"}, "value": 1000})
    container = fleet.add_pod("holder", exclusive(6), priorityClassName="high", **ON_SMALL)["spec"]["containers"][0]
    large = [{**container, "volumeMounts": [], "resources": {"requests": {"cpu": "60"}}}]
    fleet.add_pod("victim", exclusive(1), containers=large, **ON_SMALL)
    fleet.node_of("holder"), fleet.node_of("victim")
    fleet.add_pod("too-wide", exclusive(4), containers=large, priorityClassName="high", **ON_SMALL)
    wait_for_refusal(fleet, "too-wide", "Insufficient cpu")
    assert extender.metric("cachelet_scheduler_request_duration_seconds_count", verb="preempt")
    assert fleet.placements() == {"holder": "small", "victim": "small", "too-wide": ""}
    wait_until_equal(lambda: {reason for reason, _ in fleet.events("too-wide")}, {"Unschedulable"})
    fleet.add_pod("narrow", exclusive(2), containers=large, priorityClassName="high", **ON_SMALL)
    fleet.node_of("narrow")
    assert "victim" not in fleet.placements()


@pytest.mark.parametrize("slow_agent", [False, True])
def test_what_a_preemption_frees_goes_to_the_pod_that_preempted(fleet, extender, slow_agent):
    fleet.cluster.apply(
        {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 500}
    )
    large = [{"name": "main", "image": "unused", "resources": {"requests": {"cpu": "60"}}}]
    fleet.add_pod("holder", exclusive(1), priorityClassName="urgent", **ON_SMALL)
    fleet.add_pod("victim", asking(cache="2ways"), containers=large, terminationGracePeriodSeconds=600, **ON_SMALL)
    wait_until_equal(lambda: len(fleet.groups("small")), 2)
    fleet.add_pod("waiting", exclusive(1), **ON_SMALL)
    wait_for_refusal(fleet, "waiting", NO_SLOT)

    def nominated():
        return fleet.api.get(f"{PODS}/preemptor")["status"].get("nominatedNodeName")

    fleet.add_pod("preemptor", exclusive(2), containers=large, priorityClassName="urgent", **ON_SMALL)
    wait_until_equal(nominated, "small")
    wait_for("the eviction", lambda: "deletionTimestamp" in fleet.api.get(f"{PODS}/victim")["metadata"])
    fleet.add_pod("replacement", asking(cache="2ways"), **ON_SMALL)  # It could join the victim's group.
    wait_for_refusal(fleet, "replacement", "kept for a pod that has preempted others")
    agent = fleet.agents["small"].process
    try:
        if slow_agent:
            agent.send_signal(signal.SIGSTOP)
        fleet.delete_pod("victim")
        if slow_agent:
            wait_until_equal(nominated, None)
    finally:
        agent.send_signal(signal.SIGCONT)
    assert fleet.node_of("preemptor") == "small"
    assert fleet.placements() == {"holder": "small", "preemptor": "small", "waiting": "", "replacement": ""}


def test_a_plugin_from_another_package_claims_a_failure_and_the_default_stays_silent(fleet, tmp_path):
    example = ROOT / "examples/scheduler-plugin"
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=example, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    config = """
plugins: [{type: maintenance, parameters: {label: example.com/maintenance}}, {type: cache-capacity}]
profiles: [{name: careful, plugins: [{pluginRef: maintenance}, {pluginRef: cache-capacity}]}]"""
    node = path_of("v1", "nodes", "small")
    fleet.api.patch(node, {"metadata": {"labels": {"example.com/maintenance": ""}}})
    with Extender(config, path=tmp_path / "site"):
        fleet.add_pod("claimed", asking(scheduling_profile="careful"), **ON_SMALL)
        wait_for("the plugin's event", lambda: fleet.events("claimed"))
        fleet.add_pod("unclaimed", exclusive(12), **ON_SMALL)
        wait_for("the default event", lambda: fleet.events("unclaimed"))
        assert {reason for reason, _ in fleet.events("claimed")} == {"WaitingForMaintenance"}
        fleet.api.patch(node, {"metadata": {"labels": {"example.com/maintenance": None}}})
        assert fleet.node_of("claimed") == "small"


def test_it_binds_nothing_until_its_caches_have_synced(fleet):
    pod = fleet.add_pod("early", schedulerName="nobody")
    binding = {"PodName": "early", "PodNamespace": "default", "PodUID": pod["metadata"]["uid"], "Node": "bare"}
    with ApiTap() as tap:
        tap.reading.clear()
        extender = Extender(kubeconfig=tap.kubeconfig)
        try:
            extender.start(wait=False)
            wait_until_equal(lambda: call("/readyz")[0], 503)
            assert "the pods are not known yet" in call("/readyz")[1]
            assert "not ready" in json.loads(call("/bind", binding)[1])["Error"]
            assert "not ready" in json.loads(call("/filter", {"Pod": pod, "NodeNames": ["bare"]})[1])["Error"]
            tap.reading.set()
            wait_until_equal(lambda: call("/readyz")[0], 200)
            assert "gone" in json.loads(call("/bind", binding | {"PodUID": "another-uid"})[1])["Error"]
            assert fleet.placements() == {"early": ""}
            assert json.loads(call("/bind", binding)[1]) == {"Error": ""}
            assert fleet.placements() == {"early": "bare"}
        finally:
            extender.kill()


@pytest.mark.parametrize(("when", "bound"), [("before", False), ("after", True)])
def test_a_bind_without_an_answer_stays_assumed_until_the_outcome_is_known(fleet, when, bound):
    with ApiTap() as tap, Extender(kubeconfig=tap.kubeconfig) as extender:
        pod = fleet.add_pod("unconfirmed", exclusive(8), schedulerName="nobody")
        probe = {"Pod": fleet.add_pod("probe", exclusive(1), schedulerName="nobody"), "NodeNames": ["small"]}
        binding = {
            "PodName": "unconfirmed",
            "PodNamespace": "default",
            "PodUID": pod["metadata"]["uid"],
            "Node": "small",
        }
        setattr(tap, when, lambda *write: True)
        assert "no answer" in json.loads(call("/bind", binding)[1])["Error"]
        assert json.loads(call("/filter", probe)[1])["NodeNames"] == []
        tap.heal()
        wait_until_equal(lambda: extender.metric("cachelet_scheduler_holds"), 0)
        assert bool(fleet.placements()["unconfirmed"]) == bound
        assert json.loads(call("/filter", probe)[1])["NodeNames"] == ([] if bound else ["small"])
    if not bound:  # the Binding that was lost can no longer arrive late
        late = {"metadata": {key: pod["metadata"][key] for key in ("name", "uid", "resourceVersion")}}
        with pytest.raises(ApiError, match=r"Precondition failed|has been modified"):
            fleet.api.create(f"{PODS}/unconfirmed/binding", late | {"target": {"name": "small"}})


def test_a_node_whose_agent_stops_takes_only_pods_that_ask_for_nothing(fleet, extender):
    agent = fleet.agents["small"]
    agent.stop()
    try:
        wait_until_equal(lambda: fleet.get(OURS, "resctrlnodes", "small")["status"]["agent"]["state"], "Stopped")
        fleet.add_pod("plain", **ON_SMALL)
        assert fleet.node_of("plain") == "small"
        fleet.add_pod("annotated", asking(cache="25%"), **ON_SMALL)
        wait_for_refusal(fleet, "annotated", "no agent")
    finally:
        agent.start()
    assert fleet.node_of("annotated") == "small"
