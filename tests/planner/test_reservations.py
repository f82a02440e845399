"""Reservations on the node: an empty group that only a named owner can take over."""

from dataclasses import replace

import pytest

from cachelet.planner.inputs import Unconfirmed
from cachelet.planner.reservation import Reservation
from tests.support.node import pod
from tests.support.planning import THREE_SLOTS, PlannedNode, exclusive

THREE_WAYS = Reservation("r", ways=3)
OWNED = replace(THREE_WAYS, owners=frozenset({"owner"}))


@pytest.fixture
def node():
    """Every slot is in use, one of them by the reservation, and one exclusive way is free."""
    node = PlannedNode(THREE_SLOTS, "exclusive: {max: 6ways}")
    node.reserve(THREE_WAYS)
    node.run(exclusive("a", 2), pod("b", cache="5ways"))
    return node


def ways(node, group):
    return node.tree[group].schemata["L3DATA"][0]


def test_it_is_an_empty_group_that_no_other_pod_gets(node):
    node.run(exclusive("vip", 1, priority=100))
    assert (ways(node, "cachelet-reserved-r"), node.group_of("vip")) == (0x7, "")
    assert node.outcome("vip") == "Degraded NoFreeSlot"


@pytest.mark.parametrize(("asks", "mask", "neighbour"), [(3, 0x7, 0x18), (4, 0xF, 0x30)])
def test_an_owner_is_admitted_once_it_is_named_and_may_top_up(node, asks, mask, neighbour):
    node.run(pod("vip", cache="1way", priority=100), exclusive("owner", asks))
    assert node.outcome("owner").startswith("Degraded")
    node.reserve(OWNED)
    assert (node.outcome("owner"), node.outcome("vip")) == ("Applied", "Degraded NoFreeSlot")
    assert [ways(node, node.group_of(uid)) for uid in ("owner", "a")] == [mask, neighbour]


def test_what_an_owner_leaves_unused_is_free_only_once_the_reservation_is_spent(node):
    node.reserve(OWNED)
    node.run(exclusive("owner", 1))
    assert node.layout.free_ways == 1
    node.reserve(replace(OWNED, spent=True))
    assert node.layout.free_ways == 3


def test_the_slot_returns_to_the_reservation_when_its_owner_leaves(node):
    node.reserve(OWNED)
    node.run(exclusive("owner", 3), pod("vip", cache="1way", priority=100))
    node.end("owner")
    assert (ways(node, "cachelet-reserved-r").bit_count(), node.outcome("vip")) == (3, "Degraded NoFreeSlot")


def test_its_end_leaves_a_running_owner_alone(node):
    node.reserve(OWNED)
    node.run(exclusive("owner", 3), pod("vip", cache="1way", priority=100))
    before = node.tree
    node.reserve()
    assert (node.tree, node.outcome("owner")) == (before, "Applied")


def test_a_restart_keeps_it_until_the_reservations_are_known(node):
    before = node.tree
    node.restart(reservations=None)
    assert node.tree == before
    node.reserve(THREE_WAYS)
    assert node.tree == before
    node.reserve()
    assert "cachelet-reserved-r" not in node.groups()


def test_one_that_comes_too_late_evicts_nobody(node):
    node.reserve(THREE_WAYS, Reservation("late"))
    assert (node.layout.unmet_reservations, node.outcome("b")) == ({"late"}, "Applied")


def test_another_pod_in_an_owners_group_does_not_keep_the_slot_after_it(node):
    node.reserve(OWNED)
    node.run(pod("owner", cache="2ways"), pod("other", cache="2ways", priority=100))
    assert (node.group_of("other"), node.outcome("other")) == (node.group_of("owner"), "Applied")
    node.end("owner")
    assert "cachelet-reserved-r" in node.groups()
    assert node.outcome("other") == "Degraded NoFreeSlot"


def test_owners_in_several_groups_divide_its_ways(node):
    node.end("b")
    node.reserve(replace(THREE_WAYS, owners=frozenset({"one", "two"})))
    node.run(exclusive("one", 1), exclusive("two", 3))
    assert (node.outcome("one"), node.outcome("two"), node.layout.free_ways) == ("Applied", "Applied", 0)
    node.end("two")
    assert node.layout.free_ways == 1


def test_no_other_pod_gets_the_ways_that_an_owner_leaves_unused():
    node = PlannedNode("skx", "exclusive: {max: 4ways}")
    node.reserve(OWNED)
    assert node.run(exclusive("owner", 1), exclusive("other", 2)).outcome("other") == "Degraded NoFreeWays"


def test_it_takes_no_second_slot_while_its_owners_edit_is_rejected():
    node = PlannedNode("skx", "exclusive: {max: 6ways}")
    node.reserve(OWNED)
    assert node.run(exclusive("owner", 3), pod("owner", cache="oops")).groups() == ["cachelet-exclusive-owner"]


def test_a_spent_one_is_given_up_once_its_owner_has_come_and_needs_no_slot():
    node = PlannedNode("skx", "exclusive: {max: 6ways}")
    node.reserve(replace(OWNED, spent=True))
    assert node.groups() == ["cachelet-reserved-r"]
    assert node.run(pod("owner")).groups() == []


def test_one_without_ways_holds_none_after_a_restart_and_no_pod_waits_in_it():
    node = PlannedNode(THREE_SLOTS, "exclusive: {max: 6ways}", foreign=["COS1", "COS2"])
    node.reserve(Reservation("r"))
    assert node.run(pod("a", cache="0-100%")).group_of("a") == ""
    node.restart(reservations=None)
    assert (node.groups(), node.layout.free_ways) == (["cachelet-reserved-r"], 6)


@pytest.mark.parametrize("waiting", [exclusive("db", 3), pod("db", cache="1way")], ids=["for ways", "for a slot"])
def test_a_pod_that_waits_is_told_of_the_reservation_that_it_may_have_been_meant_for(node, waiting):
    node.reserve(replace(THREE_WAYS, name="for-db"))
    node.run(waiting)
    assert "CacheReservation for-db" in node.message("db")
    assert "schedulerName" in node.message("db")


def test_a_reservation_without_ways_is_not_blamed_for_a_lack_of_ways(node):
    node.reserve(Reservation("r", name="for-db"))
    node.run(exclusive("db", 5))
    assert node.outcome("db") == "Degraded NoFreeWays"
    assert "for-db" not in node.message("db")


def test_an_owner_gets_its_reserved_ways_although_a_pod_of_higher_priority_uses_the_pool():
    node = PlannedNode("skx", "exclusive: {max: 50%}").run(pod("critical", cache="9ways", priority=1))
    node.reserve(Reservation("r", 4, frozenset({"db"})))
    assert node.run(exclusive("db", 4)).outcome("db") == "Applied"
    node.end("db")
    node.reserve()
    node.run(exclusive("db", 4))
    node.reserve(Reservation("r", 4, frozenset({"db"})))
    assert node.outcome("db") == "Applied"


@pytest.mark.parametrize(
    "config", ["classes: {gold: {cache: 50%}}", "namespaces: [{match: ['*'], ceiling: {cache: 50%}}]"]
)
@pytest.mark.parametrize("spent", [False, True])
def test_an_owner_that_stays_in_a_class_or_under_a_ceiling_has_not_taken_it_over(config, spent):
    node, owner = PlannedNode("skx", config), pod("owner", **{"class": "gold"} if "gold" in config else {})
    node.run(owner).reserve(Reservation("r", owners=frozenset({"owner"}), spent=spent))
    groups = node.groups()
    assert ("cachelet-reserved-r" in groups) != spent

    assert node.run(pod("owner", cache="lots")).groups() == groups
    node.restart()
    assert node.groups() == groups
    del node.pods["owner"]
    node.restart(unconfirmed=Unconfirmed(frozenset({"owner"})))
    assert node.groups() == groups
