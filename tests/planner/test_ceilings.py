"""Ceilings on nodes where they are hard to keep."""

import json

import pytest

from tests.support.node import pod
from tests.support.planning import THREE_SLOTS, PlannedNode


def ceilings(**by_namespace):
    return json.dumps({"namespaces": [{"match": name, "ceiling": limits} for name, limits in by_namespace.items()]})


def test_with_more_ceilings_than_slots_the_narrowest_are_made_and_hold_the_other_pods():
    node = PlannedNode("hsw", ceilings(**{f"n{ways}": {"cache": f"{ways}ways"} for ways in (6, 5, 4, 3, 2)}))
    node.run(*(pod(f"p{ways}", namespace=f"n{ways}") for ways in (2, 3, 4, 5, 6)))
    assert [node.gets(f"p{ways}") for ways in (2, 3, 4)] == ["L3=3", "L3=7", "L3=f"]
    for uid in ("p5", "p6"):
        assert (node.gets(uid) in ("L3=3", "L3=7", "L3=f"), node.outcome(uid)) == (True, "Degraded NoFreeSlot")


@pytest.mark.parametrize(
    ("machine", "limits", "outcome"),
    [
        ("skx", {"cache": "0xf000"}, "Degraded TooLarge"),
        ("skx", {"bandwidth": "4GB/s"}, "Degraded UnconvertibleUnit"),
        ("hsw", {"bandwidth": "50%"}, "Degraded UnsupportedResource"),
        ("skx", {"cache": "1Gi"}, "Applied"),
        ("skx", {"cache": {"all": "50%", "7": "25%"}}, "Applied"),
    ],
)
def test_a_pod_is_told_of_a_ceiling_that_this_node_cannot_enforce(machine, limits, outcome):
    node = PlannedNode(machine, ceilings(ci=limits))
    node.run(pod("a", namespace="ci"))
    assert node.outcome("a") == outcome


def test_a_domains_unusable_value_does_not_lift_the_limit_for_all():
    node = PlannedNode("skx", ceilings(ci={"bandwidth": {"all": "50%", "1": "4GB/s"}}))
    node.run(pod("a", namespace="ci", bandwidth="100%"))
    assert node.gets("a") == "L3=7ff MB=50"
    assert "bandwidth.1: 4GB/s cannot be converted" in node.message("a")


def test_equal_ceilings_share_one_group():
    node = PlannedNode("skx", ceilings(a={"bandwidth": "25%"}, b={"bandwidth": "30%"}))
    assert len(node.groups()) == 1


def test_a_class_above_the_ceiling_is_cut_to_it_also_when_qos_gives_it():
    config = {**json.loads(ceilings(ci={"cache": "50%"})), "classes": {"gold": {"cache": "30-100%"}}}
    node = PlannedNode("skx", json.dumps({**config, "qos": {"LSR": "gold"}}))
    node.run(pod("a", namespace="ci", qos="Guaranteed"))
    assert (node.gets("a"), node.outcome("a")) == ("L3=30 MB=100", "Degraded Ceiling")


def test_a_pod_is_told_when_no_group_within_its_ceiling_can_be_made():
    node = PlannedNode("hsw", ceilings(ci={"cache": "30%"}), foreign=["COS1", "COS2", "COS3"])
    node.run(pod("a", namespace="ci"))
    assert node.message("a").endswith("the default group, where its namespace's ceiling does not hold")


def test_a_rejected_pod_that_exclusive_ways_push_out_of_its_group_frees_the_slot_at_once():
    node = PlannedNode("skx", "{exclusive: {max: 50%}, namespaces: [{match: ci, ceiling: {cache: 2ways}}]}")
    node.run(pod("a", namespace="ci", bandwidth="30%"), pod("a", namespace="ci", bandwidth="oops"))
    node.restart()
    node.run(pod("b", cache="3ways", exclusive="true"))
    assert (node.gets("a"), node.outcome("a")) == ("L3=18 MB=100", "Rejected EditRejected")
    assert node.groups() == [node.group_of("a"), "cachelet-exclusive-b"]


def test_a_pod_does_not_wait_in_a_class_that_is_above_its_ceiling():
    config = {**json.loads(ceilings(ci={"cache": "30%"})), "classes": {"gold": {"cache": "30-100%"}}}
    node = PlannedNode(THREE_SLOTS, json.dumps(config), foreign=["COS1"])
    node.run(pod("a", namespace="ci", class_="gold", cache="1way"))
    assert (node.outcome("a"), node.group_of("a").startswith("cachelet-ceiling-")) == ("Degraded NoFreeSlot", True)
