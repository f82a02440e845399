"""Who gets a monitoring group. The machine has 7 slots, which set aside 14 RMIDs, and the default group takes one."""

import pytest

from cachelet.planner.inputs import Unconfirmed
from tests.support.node import pod
from tests.support.planning import PlannedNode

TWO_RMIDS = 17


def monitored(node):
    return sorted(uid for uid, placement in node.layout.placements.items() if placement.monitored)


@pytest.mark.parametrize(("mode", "expected"), [("all", ["managed", "plain"]), ("managed", ["managed"]), ("none", [])])
def test_the_config_says_which_pods_are_monitored(mode, expected):
    node = PlannedNode("skx", f"monitoring: {mode}").run(pod("plain"), pod("managed", cache="25%"))
    assert monitored(node) == expected
    assert not any(placement.unmonitored for placement in node.layout.placements.values())


def test_a_managed_pod_comes_first_and_otherwise_a_pod_keeps_its_monitoring_group():
    node = PlannedNode(rmids=TWO_RMIDS).run(pod("a"), pod("b"), pod("vip", priority=9))
    assert (monitored(node), node.layout.placements["vip"].unmonitored) == (["a", "b"], "no RMID is free")
    assert monitored(node.run(pod("managed", cache="25%"))) == ["a", "managed"]


def test_a_held_pods_monitoring_group_is_kept_and_counted():
    node = PlannedNode(rmids=TWO_RMIDS).run(pod("a"))
    node.restart(unconfirmed=Unconfirmed(pods=frozenset("a")))
    assert monitored(node.run(pod("b", cache="25%"), pod("c", cache="25%"))) == ["a", "b"]


def test_another_tools_monitoring_group_is_counted():
    node = PlannedNode(foreign=["COS1"], rmids=TWO_RMIDS)
    node.foreign["COS1"].monitors.add("theirs")
    assert monitored(node.run(pod("a"), pod("b"))) == ["a"]


def test_a_node_without_monitoring_says_so():
    node = PlannedNode(rmids=0).run(pod("a"))
    assert node.layout.placements["a"].unmonitored == "this node has no resctrl monitoring"
