"""Exclusive ways: taken from everyone else, packed, and given back."""

import pytest

from tests.support.node import SimulatedNode, pod

CONFIG = "{exclusive: {max: 50%}, classes: {low: {cache: 0-30%}, high: {cache: 30-100%}, three: {cache: 3ways}}}"


def exclusive(uid, ways, **more):
    return pod(uid, cache=f"{ways}ways", exclusive="true", **more)


def masks(node):
    return {name.removeprefix("cachelet-"): group.schemata["L3"][0] for name, group in node.tree().items()}


def test_everyone_leaves_exclusive_ways_and_gets_them_back():
    node = SimulatedNode("skx", CONFIG)
    before = masks(node)
    node.run(exclusive("a", 3), pod("b", class_="low"), pod("c", class_="three"))
    assert masks(node) == {"": 0x7F8, "exclusive-a": 0x7, "class-low": 0x38, "class-high": 0x7C0, "class-three": 0x38}
    assert [node.outcome(uid) for uid in "abc"] == ["Applied", "Applied Scaled", "Applied"]
    node.end("a")
    assert masks(node) == before


def test_ways_are_repacked_when_a_pod_leaves():
    node = SimulatedNode("skx", "exclusive: {max: 6ways}")
    node.run(exclusive("a", 1), exclusive("b", 2), exclusive("c", 3))
    node.end("a")
    assert masks(node) == {"": 0x7E0, "exclusive-b": 0x3, "exclusive-c": 0x1C}


def test_a_pod_waits_for_free_ways():
    node = SimulatedNode("skx", "exclusive: {max: 4ways}")
    node.run(exclusive("a", 3), exclusive("b", 2))
    assert (node.group_of("b"), node.outcome("b")) == ("", "Degraded NoFreeWays")
    node.end("a")
    assert (node.gets("b"), node.outcome("b")) == ("L3=3 MB=100", "Applied")


def test_a_pod_that_cannot_grow_keeps_what_it_has():
    node = SimulatedNode("skx", "exclusive: {max: 4ways}")
    node.run(exclusive("a", 2), exclusive("b", 2), exclusive("a", 3))
    assert (node.gets("a"), node.outcome("a"), node.outcome("b")) == ("L3=3 MB=100", "Degraded NoFreeWays", "Applied")


@pytest.mark.parametrize(("machine", "limit"), [("skx", 9), ("amd", 15), ("mpam", 27)])
def test_exclusive_ways_stay_off_shareable_bits_unless_those_are_all_and_leave_a_pool(machine, limit):
    assert SimulatedNode(machine, "exclusive: {max: 100%}").layout.free_ways == limit


def test_a_size_larger_than_the_pool_is_degraded():
    node = SimulatedNode("skx", CONFIG)
    node.run(exclusive("a", 5), pod("b", cache="8ways"))
    assert (node.gets("b"), node.outcome("b")) == ("L3=7e0 MB=100", "Degraded PoolTooSmall")


def test_a_size_and_a_position_share_only_where_nothing_can_be_exclusive():
    for config, groups in (("", 1), ("exclusive: {max: 1way}", 2)):
        node = SimulatedNode("skx", config)
        node.run(pod("size", cache="1way"), pod("position", cache="0x1"))
        assert len(node.groups()) == groups


def test_a_foreign_group_on_the_ways_is_named():
    node = SimulatedNode("skx", CONFIG)
    node.run(exclusive("a", 3))
    node.kernel.mkdir("COS1")
    node.wait()
    assert (node.outcome("a"), "COS1" in node.message("a")) == ("Degraded ForeignOverlap", True)
    node.kernel.write("COS1/schemata", "L3:0=700;1=700\n")
    node.wait()
    assert node.outcome("a") == "Applied"


def test_a_namespace_needs_leave_and_its_ceiling_limits_the_count():
    rules = "[{match: [a]}, {match: [b], exclusive: true, ceiling: {cache: 2ways}}]"
    node = SimulatedNode("skx", f"{{exclusive: {{max: 50%}}, namespaces: {rules}}}")
    node.run(exclusive("a", 3, namespace="a"), exclusive("b", 3, namespace="b"))
    assert node.outcome("a") == "Rejected ExclusiveNotAllowed"
    assert (node.gets("b"), node.outcome("b")) == ("L3=3 MB=100", "Degraded Ceiling")


@pytest.mark.parametrize("asks", [{}, {"cache": "0-30%"}, {"cache": "0x3"}])
def test_exclusive_needs_a_size(asks):
    node = SimulatedNode("skx", CONFIG)
    node.run(pod("a", exclusive="true", **asks))
    assert (node.outcome("a"), "needs a size" in node.message("a")) == ("Rejected InvalidAnnotation", True)


def test_the_default_group_returns_to_what_its_owner_set_even_if_the_pod_went_while_we_were_down(tmp_path):
    node = SimulatedNode("skx", "exclusive: {max: 50%}", tmp_path, start=False)
    node.kernel.write("schemata", "L3:0=1ff;1=7f0\nMB:0=70\n")
    before = node.values("")
    node.start()
    node.run(exclusive("a", 3))
    assert node.values("") == "L3:0=3f8;1=7c0 MB:0=70;1=100"
    node.stop()
    node.end("a")
    node.start()
    assert (node.values(""), node.groups(), list(tmp_path.iterdir())) == (before, [], [])


def test_a_stranger_is_put_out_of_exclusive_ways():
    node = SimulatedNode("skx", CONFIG)
    node.run(exclusive("a", 3))
    stranger = node.threads.spawn()
    node.kernel.write("cachelet-exclusive-a/tasks", f"{stranger}\n")
    node.wait()
    assert (node.membership(stranger), node.group_of("a")) == (("", ""), "cachelet-exclusive-a")
