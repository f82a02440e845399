"""Classes, QoS, ceilings, and what becomes of a request that is refused."""

import pytest

from tests.support.node import pod
from tests.support.planning import THREE_SLOTS, PlannedNode

CONFIG = """
classes:
  gold: {cache: 30-100%}
  batch: {cache: 0-30%, bandwidth: 30%}
qos: {LSR: gold, BE: batch}
namespaces:
  - {match: [ci-trusted]}
  - {match: ["ci-*"], classes: [batch], ceiling: {cache: 30%, bandwidth: 50%}}
"""
QOS = "koordinator.sh/qosClass"


@pytest.mark.parametrize(
    ("asks", "gets", "outcome"),
    [
        ({}, "L3=7ff MB=100", "Unmanaged"),
        ({"class_": "gold"}, "L3=7f0 MB=100", "Applied"),
        ({"qos": "Guaranteed"}, "L3=7f0 MB=100", "Applied"),
        ({"qos": "Burstable"}, "L3=7ff MB=100", "Unmanaged"),
        ({"qos": "BestEffort"}, "L3=f MB=30", "Applied"),
        ({"qos": "BestEffort", "labels": {QOS: "LSE"}}, "L3=7f0 MB=100", "Applied"),
        ({"qos": "BestEffort", "labels": {QOS: "SYSTEM"}}, "L3=7ff MB=100", "Unmanaged"),
        ({"qos": "BestEffort", "class_": "gold"}, "L3=7f0 MB=100", "Applied"),
        ({"class_": "batch", "cache": "2ways"}, "L3=3 MB=30", "Applied"),
        ({"class_": "batch", "koordinator": '{"llc":{"schemata":{"range":[0,50]}}}'}, "L3=3f MB=100", "Applied"),
        ({"class_": "glod"}, "L3=7ff MB=100", "Rejected UnknownClass"),
        ({"qos": "BestEffort", "cache": "30"}, "L3=f MB=30", "Rejected InvalidAnnotation"),
        ({"cache": "2ways", "exclusive": "true"}, "L3=7ff MB=100", "Rejected ExclusiveNotAllowed"),
        ({"namespace": "ci-trusted", "class_": "gold"}, "L3=7f0 MB=100", "Applied"),
        ({"namespace": "ci-1"}, "L3=f MB=50", "Applied"),
        ({"namespace": "ci-1", "qos": "Guaranteed"}, "L3=f MB=50", "Applied"),
        ({"namespace": "ci-1", "class_": "batch"}, "L3=f MB=30", "Applied"),
        ({"namespace": "ci-1", "class_": "gold"}, "L3=f MB=50", "Rejected ClassNotAllowed"),
        ({"namespace": "ci-1", "cache": "2ways"}, "L3=3 MB=50", "Applied"),
        ({"namespace": "ci-1", "cache": "20-80%"}, "L3=8 MB=50", "Degraded Ceiling"),
        ({"namespace": "ci-1", "cache": "50-80%"}, "L3=f MB=50", "Degraded Ceiling"),
        ({"namespace": "ci-1", "bandwidth": "100%"}, "L3=f MB=50", "Degraded Ceiling"),
        ({"namespace": "ci-1", "koordinator": '{"mb":{"schemata":{"percent":20}}}'}, "L3=f MB=20", "Applied"),
        ({"namespace": "ci-1", "koordinator": "{}"}, "L3=f MB=50", "Applied"),
        ({"namespace": "ci-1", "koordinator": "{"}, "L3=f MB=50", "Rejected InvalidAnnotation"),
    ],
)
def test_what_a_pod_gets(asks, gets, outcome):
    node = PlannedNode("skx", CONFIG)
    node.run(pod("a", **asks))
    assert (node.gets("a"), node.outcome("a")) == (gets, outcome)


def test_running_out_of_slots_does_not_lift_a_ceiling():
    node = PlannedNode(THREE_SLOTS, CONFIG)
    node.run(pod("a", namespace="ci-1", cache="1way"))
    assert node.outcome("a") == "Degraded NoFreeSlot"
    assert node.group_of("a").startswith("cachelet-ceiling-")


def test_an_override_starts_from_the_default_group_that_the_pod_would_be_in():
    node = PlannedNode("skx", "default: {cache: 0-80%}")
    node.run(pod("a", bandwidth="30%"))
    assert (node.values(""), node.gets("a")) == ("L3=1ff MB=100", "L3=1ff MB=30")


def test_a_class_applies_what_the_node_can_do_and_says_what_it_cannot():
    node = PlannedNode("skx-stock", CONFIG)
    node.run(pod("a", class_="batch"))
    assert (node.gets("a"), node.outcome("a")) == ("MB=30", "Degraded UnsupportedResource")
    assert any(problem.startswith("classes.batch.cache: ") for problem in node.layout.problems)


def test_running_pods_follow_a_reload():
    node = PlannedNode("skx", CONFIG)
    node.run(pod("job", qos="BestEffort"), pod("web", qos="Guaranteed"))
    node.configure("{classes: {batch: {bandwidth: 10%}, top: {cache: 50-100%}}, qos: {BE: batch, LSR: top}}")
    assert node.groups() == ["cachelet-class-batch", "cachelet-class-top"]
    assert [node.gets("job"), node.gets("web")] == ["L3=7ff MB=10", "L3=7c0 MB=100"]
