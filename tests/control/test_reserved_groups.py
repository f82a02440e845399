"""What the control manager writes for a reservation, and what it leaves alone."""

from dataclasses import replace

import pytest

from cachelet.planner.reservation import Reservation
from tests.support.node import SimulatedNode, pod

THREE_WAYS = Reservation("r", ways=3)
OWNED = replace(THREE_WAYS, owners=frozenset({"owner"}))


def exclusive(uid, ways, **more):
    return pod(uid, cache=f"{ways}ways", exclusive="true", **more)


@pytest.fixture
def node():
    """Every slot is taken, one of them by the reservation, and one exclusive way is free."""
    node = SimulatedNode("spr:cdp,cdpl2", "exclusive: {max: 6ways}")
    node.reserve(THREE_WAYS)
    node.run(exclusive("a", 2), pod("b", cache="5ways"))
    return node


def ways(node, group):
    return node.tree()[group].schemata["L3DATA"][0]


def test_it_is_an_empty_group_that_no_other_pod_gets(node):
    node.run(exclusive("vip", 1, priority=100))
    assert (ways(node, "cachelet-reserved-r"), node.kernel.read("cachelet-reserved-r/tasks")) == (0x7, "")
    assert node.outcome("vip") == "Degraded NoFreeSlot"


@pytest.mark.parametrize(("asks", "mask", "neighbour"), [(3, 0x7, 0x18), (4, 0xF, 0x30)])
def test_an_owner_is_admitted_once_it_is_named_and_may_top_up(node, asks, mask, neighbour):
    node.run(pod("vip", cache="1way", priority=100), exclusive("owner", asks))
    assert node.outcome("owner").startswith("Degraded")
    node.reserve(OWNED)
    assert (node.outcome("owner"), node.outcome("vip")) == ("Applied", "Degraded NoFreeSlot")
    assert [ways(node, node.group_of(uid)) for uid in ("owner", "a")] == [mask, neighbour]


def test_the_slot_returns_to_the_reservation_when_its_owner_leaves(node):
    node.reserve(OWNED)
    node.run(exclusive("owner", 3), pod("vip", cache="1way", priority=100))
    node.end("owner")
    assert (ways(node, "cachelet-reserved-r").bit_count(), node.outcome("vip")) == (3, "Degraded NoFreeSlot")


def test_its_end_leaves_a_running_owner_alone(node):
    node.reserve(OWNED)
    node.run(exclusive("owner", 3), pod("vip", cache="1way", priority=100))
    node.tap.operations.clear()
    node.reserve()
    assert (node.tap.operations, node.outcome("owner")) == ([], "Applied")


def test_a_restart_keeps_it_until_the_reservations_are_known(node):
    node.tap.operations.clear()
    node.reservations = None
    node.restart()
    node.wait(100)
    node.reserve(THREE_WAYS)
    assert node.tap.operations == []
    node.reserve()
    assert "cachelet-reserved-r" not in node.groups()
