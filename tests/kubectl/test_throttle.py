"""What `throttle` says of the pods that it was not aimed at. tests/lab/test_kubectl.py has the whole incident."""

import itertools
import json

import pytest

from tests.kubectl.fleet import NODES, PODS
from tests.support.throttles import THROTTLES, throttle_manifest

NAME = "default.pod.hog.bandwidth"
OWN_GROUP = f"cachelet-throttle-{NAME}"
IN_FORCE = f"CacheThrottle {NAME} (bandwidth: 20%) is in force; it has the group {OWN_GROUP}, as the node has no room"
RUNNING = [{"name": "app", "state": {"running": {}}}]


def group(name, bandwidth, **members):
    return {"name": name, "kind": "", "schemata": {"L3": {"0": "7ff"}, "MB": {"0": str(bandwidth)}}, **members}


def with_default(*groups, **members):
    return [group("/", 100, **members), *groups]


FULL = with_default(group("cachelet-shared-1", 50, pods=["uid-web"]))
TAKEN = group(OWN_GROUP, 20, waiting=["uid-hog"], throttled=["uid-hog"])


@pytest.fixture
def publish(fleet):
    """`web` has the one slot of `hog`'s node. Each read of the ResctrlNode gets the next groups that are published."""
    fleet.add_node("n1", config="")
    status = fleet.objects[NODES]["n1"]["status"]
    cache, bandwidth = status["hardware"]["caches"]["L3"], status["hardware"]["bandwidth"]
    status["hardware"] |= {"slots": 1, "caches": {"L3": cache | {"domains": [0]}}}
    status["hardware"]["bandwidth"] = bandwidth | {"domains": [0]}
    condition = {"type": "cachelet.io/Applied", "status": "True", "reason": "Throttled", "message": IN_FORCE}
    fleet.add_pod("hog", "n1", conditions=[condition], containerStatuses=RUNNING)
    fleet.add_pod("web", "n1", {"cachelet.io/bandwidth": "50%"}, containerStatuses=RUNNING)
    made = throttle_manifest(NAME, podName="hog")
    made["metadata"] |= {"uid": "t", "creationTimestamp": "2027-01-01T12:00:00Z"}
    otherwise = fleet.answer

    def publish(*versions, **spec):
        made["spec"] |= spec
        remaining = itertools.chain(versions, itertools.repeat(versions[-1]))

        def answer(request):
            if "selfsubjectreviews" in request.path:
                return 201, {}, {"metadata": made["metadata"], "status": {"userInfo": {"username": "ann"}}}
            if request.path.startswith(THROTTLES):
                return 200, {}, made
            if request.path.startswith(f"{NODES}/n1"):
                status["groups"] = next(remaining)
            return otherwise(request)

        fleet.answer = answer

    return publish


def displaced(result):
    return {pod["pod"]: pod["message"] for pod in json.loads(result.out)["pods"] if pod["result"] == "Displaced"}


def test_a_displaced_pod_is_named_although_its_node_publishes_later_than_the_condition(publish, plugin):
    publish(FULL, FULL, FULL, with_default(TAKEN, waiting=["uid-web"]))
    result = plugin("throttle hog 20% -o json")
    assert (result.code, list(displaced(result)), result.err) == (0, ["default/web"], "")


def test_a_node_that_does_not_publish_in_time_is_named(publish, plugin):
    publish(FULL)
    assert "on node n1, another pod may have lost its control group" in plugin("throttle hog 20% --timeout 0").err


def test_a_pod_that_loses_the_group_of_its_last_valid_annotations_is_named_although_it_does_not_wait(publish, plugin):
    publish(FULL, with_default(TAKEN))
    assert list(displaced(plugin("throttle hog 20% -o json"))) == ["default/web"]


def test_a_newcomer_that_finds_no_slot_was_not_displaced(fleet, publish, plugin):
    fleet.add_pod("newcomer", "n1", {"cachelet.io/bandwidth": "60%"})
    publish(FULL, with_default(TAKEN, waiting=["uid-newcomer", "uid-web"]))
    assert list(displaced(plugin("throttle hog 20% -o json"))) == ["default/web"]


def test_nobody_is_displaced_on_a_node_that_only_observes(fleet, publish, plugin):
    fleet.objects[NODES]["n1"]["status"]["mode"] = "Observe"
    fleet.objects[PODS]["hog"]["status"]["conditions"] = []
    publish(FULL, with_default(TAKEN, waiting=["uid-web"]))
    assert [pod["result"] for pod in json.loads(plugin("throttle hog 20% -o json").out)["pods"]] == ["Observed"]


@pytest.mark.parametrize("flag", ["", "--dry-run"])
@pytest.mark.parametrize("gated", [True, False])
def test_it_says_which_displaced_pod_has_a_readiness_gate(fleet, publish, plugin, gated, flag):
    fleet.objects[PODS]["web"]["spec"]["readinessGates"] = [{"conditionType": "cachelet.io/Applied"}] * gated
    publish(*([FULL] if flag else [FULL, with_default(TAKEN, waiting=["uid-web"])]))
    assert ("readiness gate" in displaced(plugin(f"throttle hog 20% -o json {flag}"))["default/web"]) == gated


@pytest.mark.parametrize("flag", ["", "--dry-run"])
def test_a_throttle_that_binds_no_pod_says_so(fleet, publish, plugin, flag):
    fleet.add_node("n2")
    publish(FULL, nodeName="n2")
    result = plugin(f"throttle hog 20% --node n2 {flag}")
    assert (result.code, result.err) == (0, "Warning: pod/hog has no pod on node n2 now\n")
