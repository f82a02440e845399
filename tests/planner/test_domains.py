"""Each L3 domain has its own number of exclusive ways."""

from cachelet.resctrl.tree import ControlGroup
from tests.support.node import pod
from tests.support.planning import PlannedNode, exclusive


def node_with(config="{exclusive: {max: 4ways}}", **domains):
    node = PlannedNode("skx", config)
    node.exclusive_domains = domains
    return node


def l3(node, uid):
    return node.tree[node.group_of(uid)].schemata["L3"]


def test_other_groups_leave_exclusive_ways_only_on_the_domain_that_has_them():
    node = node_with(a={1}).run(
        exclusive("a", 3), pod("size", cache="2ways"), pod("range", cache="30-100%"), pod("none")
    )
    assert node.layout.exclusive_ways == {0: 0, 1: 3}
    assert (node.layout.max_exclusive_ways_used, node.layout.free_ways) == (3, 1)
    assert {uid: l3(node, uid) for uid in node.pods} == {
        "a": {0: 0x7FF, 1: 0x7},
        "size": {0: 0x3, 1: 0x18},
        "range": {0: 0x7F0, 1: 0x7C0},
        "none": {0: 0x7FF, 1: 0x7F8},
    }


def test_pods_on_different_domains_each_get_the_whole_maximum():
    node = node_with(a={0}, b={1}, c={1}).run(exclusive("a", 4), exclusive("b", 4), exclusive("c", 1))
    assert (l3(node, "a"), l3(node, "b")) == ({0: 0xF, 1: 0x7F0}, {0: 0x7F0, 1: 0xF})
    assert [node.outcome(uid) for uid in "abc"] == ["Applied", "Applied", "Degraded NoFreeWays"]


def test_a_pod_on_all_domains_needs_free_ways_on_each():
    node = node_with(a={1}).run(exclusive("a", 3), exclusive("b", 2))
    assert "needs 2 exclusive ways, and 1 of this node's 4 are free" in node.message("b")


def test_groups_keep_their_order_on_each_domain():
    node = node_with(a={0}).run(exclusive("a", 2), exclusive("b", 1, priority=1))
    node.replan()
    assert (l3(node, "a")[0], l3(node, "b")) == (0x3, {0: 0x4, 1: 0x1})


def test_a_pod_that_changes_domains_takes_no_ways_from_the_pod_that_is_there():
    node = node_with(a={0}, b={1}).run(exclusive("a", 3, priority=1), exclusive("b", 3))
    node.exclusive_domains["a"] = {1}
    node.replan()
    assert [node.outcome(uid) for uid in "ab"] == ["Degraded NoFreeWays", "Applied"]


def test_on_its_other_domains_a_pod_stays_within_its_ceiling():
    rule = "{match: default, exclusive: true, ceiling: {cache: 50-100%}}"
    node = node_with(f"{{exclusive: {{max: 4ways}}, namespaces: [{rule}]}}", a={1})
    assert node.run(exclusive("a", 2, bandwidth="30%")).gets("a") == "L3:0=7c0;1=3 MB=30"


def test_a_pod_is_told_of_scaling_only_for_a_domain_that_it_set():
    node = node_with("{exclusive: {max: 4ways}, classes: {x: {cache: {'0': 0-30%}}, y: {cache: {'1': 0-30%}}}}", a={1})
    node.run(exclusive("a", 2), pod("x", class_="x"), pod("y", class_="y"))
    assert [node.outcome(uid) for uid in "xy"] == ["Applied", "Applied Scaled"]


def test_another_tools_group_matters_only_where_the_ways_are_exclusive():
    node = node_with(a={1})
    node.foreign["COS1"] = ControlGroup({"L3": {0: 0x7FF, 1: 0x700}})
    assert node.run(exclusive("a", 2)).outcome("a") == "Applied"
