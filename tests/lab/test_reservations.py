"""CacheReservations under the real kube-scheduler and API server, with agents on simulated nodes."""

import json
import time

import pytest

from cachelet.kube.api import ApiError, format_time, path_of
from tests.support.api_tap import ApiTap
from tests.support.paths import LARGE_SKX
from tests.support.scheduler import OURS, Extender, Fleet, asking
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = pytest.mark.isolated

RESERVATIONS = path_of(OURS, "cachereservations")
THREE_WAYS = asking(cache="25%", exclusive="true")
OWNER = {"app": "db"}


@pytest.fixture(scope="module")
def _fleet():
    with Fleet() as fleet:
        fleet.add_node("tight", LARGE_SKX, "exclusive: {max: 4ways}", {"pool": "tight"})
        fleet.add_node("roomy", "spr", "exclusive: {max: 12ways}", {"pool": "roomy"})
        yield fleet


@pytest.fixture
def fleet(_fleet):
    yield _fleet
    _fleet.clear()


@pytest.fixture
def extender(fleet):
    with Extender() as extender:
        yield extender


def on(pool):
    return {"nodeSelector": {"pool": pool}}


def reserve(fleet, name, annotations=THREE_WAYS, pool="tight", **spec):
    template = {"metadata": {"annotations": annotations}, "spec": on(pool)}
    spec = {"template": template, "owners": [{"labelSelector": {"matchLabels": OWNER}}], **spec}
    body = {"apiVersion": OURS, "kind": "CacheReservation", "metadata": {"name": name}, "spec": spec}
    return fleet.api.create(RESERVATIONS, body)["metadata"]["uid"]


def status(fleet, name):
    return fleet.get(OURS, "cachereservations", name).get("status", {})


def wait_for_phase(fleet, name, phase):
    wait_until_equal(lambda: status(fleet, name).get("phase"), phase)
    return status(fleet, name)


def owners(fleet, name):
    return [owner["name"] for owner in status(fleet, name).get("currentOwners", ())]


def conditions(fleet, name):
    return {c["type"]: f"{c['status']} {c['reason']}" for c in status(fleet, name).get("conditions", ())}


def held(fleet, node="tight"):
    """What the agent has made: each group's kind and exclusive ways."""
    return sorted((group["kind"], group["exclusiveWays"]) for group in fleet.groups(node).values())


def reason(fleet, pod, node="tight"):
    return fleet.agents[node].status()["pods"].get(f"default/{pod}", {}).get("reason")


def wait_for_refusal(fleet, pod):
    wait_for(f"{pod} to be refused", lambda: "cachelet: too few free exclusive ways" in fleet.why_pending(pod))


def test_from_pending_to_succeeded(fleet, extender):
    fleet.add_pod("squatter", THREE_WAYS, **on("tight"))
    fleet.node_of("squatter")
    uid = reserve(fleet, "next", allocatePolicy="Restricted")
    wait_until_equal(lambda: conditions(fleet, "next"), {"Scheduled": "False Unschedulable"})
    assert status(fleet, "next")["phase"] == "Pending"
    (event,) = wait_for("its event", lambda: fleet.events("next"))
    assert event[0] == "FailedScheduling"
    assert "too few free exclusive ways (1 node)" in event[1]

    fleet.delete_pod("squatter")
    placed = wait_for_phase(fleet, "next", "Available")
    assert (placed["nodeName"], placed["allocatable"]) == ("tight", {"slots": 1, "ways": 3, "cache": "9984Ki"})
    wait_until_equal(lambda: held(fleet), [("reserved", 3)])
    assert f"cachelet-reserved-{uid}" in fleet.agents["tight"].status()["groups"]
    headers, row = map(str.split, fleet.cluster.kubectl("get", "cres", "next").splitlines())
    assert (row[headers.index("PHASE")], row[headers.index("CACHE")]) == ("Available", "9.75Mi")

    fleet.add_pod("non-owner", THREE_WAYS, **on("tight"))
    fleet.add_pod("too-big", asking(cache="10Mi", exclusive="true"), OWNER, **on("tight"))
    fleet.add_pod("gatecrasher", THREE_WAYS, OWNER, nodeName="tight")
    wait_for_refusal(fleet, "non-owner")
    wait_for_refusal(fleet, "too-big")
    wait_until_equal(lambda: reason(fleet, "gatecrasher"), "NoFreeWays")

    fleet.add_pod("db", asking(cache="9Mi", exclusive="true"), OWNER)  # free to go to the empty node
    assert fleet.node_of("db") == "tight"
    assert wait_for_phase(fleet, "next", "Succeeded")["allocated"] == placed["allocatable"]
    assert owners(fleet, "next") == ["db"]
    wait_until_equal(lambda: held(fleet), [("exclusive", 3)])
    assert reason(fleet, "gatecrasher") == "NoFreeWays"

    fleet.delete_pod("gatecrasher")
    fleet.delete_pod("too-big")
    fleet.delete_pod("db")
    assert fleet.node_of("non-owner") == "tight"


def test_a_reusable_one_serves_a_larger_owner_and_expires_without_harm_to_it(fleet, extender):
    reserve(fleet, "failover", allocateOnce=False, ttl=0)
    wait_for_phase(fleet, "failover", "Available")
    fleet.add_pod("first", asking(cache="4ways", exclusive="true"), OWNER)
    wait_until_equal(lambda: held(fleet), [("exclusive", 4)])
    fleet.delete_pod("first")
    wait_until_equal(lambda: (held(fleet), owners(fleet, "failover")), ([("reserved", 3)], []))

    fleet.add_pod("second", asking(cache="2ways", exclusive="true"), OWNER)
    wait_until_equal(lambda: held(fleet), [("exclusive", 2)])
    fleet.add_pod("non-owner", asking(cache="2ways", exclusive="true"), **on("tight"))
    wait_for_refusal(fleet, "non-owner")
    group = fleet.agents["tight"].status()["pods"]["default/second"]["group"]
    before = fleet.groups("tight")[group]

    fleet.api.patch(f"{RESERVATIONS}/failover", {"spec": {"expires": format_time(time.time() + 2)}})
    wait_for_phase(fleet, "failover", "Failed")
    assert conditions(fleet, "failover")["Ready"] == "False Expired"
    fleet.add_pod("greedy", THREE_WAYS, **on("tight"))
    wait_until_equal(lambda: held(fleet), [("exclusive", 2), ("exclusive", 2)])
    wait_for_refusal(fleet, "greedy")
    assert fleet.groups("tight")[group] == before


def test_those_that_fail_and_their_deletion_a_day_later(fleet, extender):
    fleet.add_node("doomed", "skx", "exclusive: {max: 4ways}", {"pool": "doomed"})
    reserve(fleet, "orphan", pool="doomed")
    reserve(fleet, "homeless", pool="nowhere", ttl="2s")
    wait_for_phase(fleet, "orphan", "Available")
    fleet.remove_node("doomed")
    failed = wait_for_phase(fleet, "orphan", "Failed")
    wait_for_phase(fleet, "homeless", "Failed")
    assert [conditions(fleet, name)["Ready"] for name in ("orphan", "homeless")] == ["False NodeGone", "False Expired"]

    aged = [
        {**condition, "lastTransitionTime": format_time(time.time() - 86_401)} for condition in failed["conditions"]
    ]
    fleet.api.patch(f"{RESERVATIONS}/orphan/status", {"status": {"conditions": aged}})
    wait_until_equal(lambda: [r["metadata"]["name"] for r in fleet.api.get(RESERVATIONS)["items"]], ["homeless"])


@pytest.mark.parametrize("ttl", ["1d", "90", 90, "-1h"])
def test_the_api_server_refuses_a_ttl_that_is_no_duration(fleet, ttl):
    with pytest.raises(ApiError, match="such as 90m"):
        reserve(fleet, "odd", ttl=ttl)


def test_owners_that_come_together_each_get_their_own(fleet, extender):
    reserve(fleet, "one", asking(cache="3ways", exclusive="true"))
    reserve(fleet, "two", asking(cache="3ways", exclusive="true"), pool="roomy")
    reserve(fleet, "large", asking(cache="6ways", exclusive="true"), pool="roomy")
    for name in ("one", "two", "large"):
        wait_for_phase(fleet, name, "Available")
    for name in "ab":
        fleet.add_pod(name, asking(cache="3ways", exclusive="true"), OWNER)
    wait_until_equal(lambda: sorted(owners(fleet, "one") + owners(fleet, "two")), ["a", "b"])
    assert (status(fleet, "large")["phase"], owners(fleet, "large")) == ("Available", [])


def replicas(fleet):
    found = (each.get("status", {}) for each in fleet.api.get(RESERVATIONS)["items"])
    return sorted((each.get("phase", ""), each.get("nodeName", "")) for each in found)


def test_one_object_holds_room_for_three_pods(fleet, extender):
    three_ways = asking(cache="3ways", exclusive="true")

    def scale(**spec):
        fleet.api.patch(f"{RESERVATIONS}/db", {"spec": spec})

    reserve(fleet, "db", template={"metadata": {"annotations": three_ways}}, replicas=2)
    wait_until_equal(lambda: replicas(fleet), [("Available", "roomy"), ("Available", "tight")])
    scale(replicas=6)
    full = [("Available", "roomy")] * 4 + [("Available", "tight"), ("Pending", "")]
    wait_until_equal(lambda: replicas(fleet), full)
    wait_until_equal(lambda: fleet.cluster.kubectl("get", "cres", "db", "--no-headers").split()[-2:], ["6", "5"])
    wait_until_equal(lambda: held(fleet, "roomy"), [("reserved", 3)] * 4)
    fleet.add_pod("non-owner", three_ways)
    wait_for_refusal(fleet, "non-owner")
    fleet.delete_pod("non-owner")

    scale(replicas=3, owners=[{"labelSelector": {"matchLabels": {"app": "new"}}}])
    wait_until_equal(
        lambda: [str(r["spec"]["owners"]).count("new") for r in fleet.api.get(RESERVATIONS)["items"]], [1] * 3
    )
    for name in "abc":
        fleet.add_pod(name, three_ways, {"app": "new"})
    wait_until_equal(lambda: [phase for phase, _ in replicas(fleet)], ["Succeeded"] * 3)
    assert sorted(fleet.placements().values()) == [node for _, node in replicas(fleet)]
    wait_until_equal(lambda: held(fleet) + held(fleet, "roomy"), [("exclusive", 3)] * 3)
    wait_until_equal(lambda: status(fleet, "db")["availableReplicas"], 0)
    with pytest.raises(ApiError, match=r"spec\.replicas"):
        scale(replicas=0)


def test_autoscalers_are_kept_off_a_reserved_node_and_then_off_its_owner(fleet, extender):
    scale_down, disrupt = "cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"

    def annotations(plural, name, namespace=""):
        found = fleet.get("v1", plural, name, namespace)["metadata"].get("annotations", {})
        return {key: value for key, value in found.items() if "cachelet" not in key and "node." not in key}

    wait_until_equal(lambda: annotations("nodes", "tight"), {})
    fleet.cluster.kubectl("annotate", "node", "tight", f"{disrupt}=true")  # An operator's own must stay.
    reserve(fleet, "next")
    wait_until_equal(lambda: annotations("nodes", "tight"), {scale_down: "true", disrupt: "true"})
    extender.kill()
    extender.start()
    fleet.add_pod("db", THREE_WAYS | {disrupt: "false"}, OWNER)
    fleet.add_pod("plain")
    fleet.node_of("db"), fleet.node_of("plain")
    assert annotations("pods", "plain", "default") == {}
    assert annotations("pods", "db", "default") == {
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        "descheduler.alpha.kubernetes.io/prefer-no-eviction": "true",
        disrupt: "false",
    }
    wait_until_equal(lambda: annotations("nodes", "tight"), {disrupt: "true"})


def test_a_refused_bind_leaks_nothing(fleet, extender):
    admission = "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    validation = {"expression": "!request.name.startsWith('barred')", "message": "not this pod"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}
    fleet.api.create(path_of(admission, "validatingadmissionpolicies"), {"metadata": {"name": "bar"}, "spec": policy})
    binding = {"metadata": {"name": "bar"}, "spec": {"policyName": "bar", "validationActions": ["Deny"]}}
    fleet.api.create(path_of(admission, "validatingadmissionpolicybindings"), binding)

    def enforced():
        try:
            attempt = {"metadata": {"name": "barred"}, "target": {"name": "tight"}}
            fleet.api.create(path_of("v1", "pods", "barred", "default", "binding"), attempt)
        except ApiError as error:
            return "not this pod" in str(error)

    wait_for("the policy to take effect", enforced)
    reserve(fleet, "kept")
    wait_for_phase(fleet, "kept", "Available")
    fleet.add_pod("barred", THREE_WAYS, OWNER)
    wait_for(
        "its event", lambda: [e for e in fleet.events("barred") if e[0] == "BindFailed" and "not this pod" in e[1]]
    )
    wait_until_equal(lambda: (status(fleet, "kept")["phase"], owners(fleet, "kept")), ("Available", []))
    assert held(fleet) == [("reserved", 3)]
    fleet.add_pod("db", THREE_WAYS, OWNER, **on("tight"))
    wait_for_phase(fleet, "kept", "Succeeded")
    assert (owners(fleet, "kept"), fleet.placements()["db"]) == (["db"], "tight")


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_at_each_write_loses_no_reservation_and_grants_nothing_twice(fleet, when):
    """Two reservations compete for one place, and then two owners for the one that got it."""
    names, struck = ("one", "two"), set()
    with ApiTap() as tap, Extender(kubeconfig=tap.kubeconfig) as extender:

        def strike(method, path, body):
            """The first write of each kind is fatal."""
            if "/nodes/" in path:
                return False
            written = json.loads(body).get("status", {})
            kind = (method, written.get("phase"), "currentOwners" in written)
            if kind in struck:
                return False
            struck.add(kind)
            extender.kill()
            return True

        def phases():
            if not extender.process:
                extender.start(wait=False)
            found = sorted(r.get("status", {}).get("phase", "") for r in fleet.api.get(RESERVATIONS)["items"])
            assert found[0] in ("", "Pending") or found[1] == "Pending", "both were placed"
            assert list(fleet.placements().values()).count("tight") <= 1, "both owners were bound"
            return found

        setattr(tap, when, strike)
        for name in names:
            reserve(fleet, name)
        wait_until_equal(phases, ["Available", "Pending"], 120)
        for pod in "ab":
            fleet.add_pod(pod, THREE_WAYS, OWNER, **on("tight"))
        wait_until_equal(phases, ["Pending", "Succeeded"], 120)
        (winner,) = owners(fleet, "one") + owners(fleet, "two")
        assert fleet.placements() == {"a": "", "b": "", winner: "tight"}
        wait_until_equal(lambda: held(fleet), [("exclusive", 3)])
    placing, naming, using = ("PUT", "Available", False), ("PUT", "Available", True), ("PUT", "Succeeded", True)
    assert {placing, naming, ("POST", None, False), using} <= struck
