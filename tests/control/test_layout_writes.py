"""How a layout reaches the kernel: which writes are made, in which order, and when none is."""

import pytest

from cachelet.resctrl import schemata
from tests.support.node import SimulatedNode, pod
from tests.support.planning import THREE_SLOTS, exclusive

CONFIG = "{exclusive: {max: 50%}, classes: {low: {cache: 0-30%}, high: {cache: 30-100%}}}"


def full_node(config):
    node = SimulatedNode(THREE_SLOTS, config)
    node.run(*(pod(f"tenant{n}", cache=f"{n + 1}ways") for n in range(3)))
    return node


@pytest.mark.parametrize("order", [("no", "yes"), ("yes", "no")])
def test_a_pod_never_passes_through_the_default_group_to_take_or_return_exclusive_ways(order):
    node = SimulatedNode(
        "skx", "{exclusive: {max: 50%}, namespaces: [{match: ci, exclusive: true, ceiling: {cache: 30%}}]}"
    )
    first, then = (
        pod("a", namespace="ci", **({"cache": "2ways", "exclusive": "true"} if step == "yes" else {})) for step in order
    )
    node.run(first)
    visited = []
    node.tap.after = lambda *_: visited.extend(group for group, _ in node.where("a"))
    node.run(then)
    assert (node.outcome("a"), visited[-1] == node.group_of("a"), "" in visited) == ("Applied", True, False)


def test_a_mistyped_edit_changes_nothing_even_across_a_restart():
    node = SimulatedNode("skx")
    node.run(pod("a", bandwidth="30%"))
    node.tap.operations.clear()
    node.run(pod("a", bandwidth="20"))
    for _ in range(2):
        assert (node.gets("a"), node.outcome("a")) == ("L3=7ff MB=30", "Rejected EditRejected")
        assert node.report("a").in_force
        node.restart()
    assert node.tap.operations == []
    node.run(pod("a", bandwidth="20%"))
    assert (node.gets("a"), node.outcome("a")) == ("L3=7ff MB=20", "Applied")


def test_a_restart_moves_no_pod_into_an_equal_looking_group_that_a_mistyped_edit_keeps():
    node = SimulatedNode("skx", "exclusive: {max: 50%}")
    node.run(pod("a", cache="4ways"), pod("b", cache="0-30%"))
    node.run(pod("a", cache="oops"))
    assert (node.gets("a"), len(node.groups())) == (node.gets("b"), 2)
    node.tap.operations.clear()
    node.restart()
    assert node.tap.operations == []


def test_the_default_group_returns_to_what_its_owner_set_even_if_the_pod_went_while_the_agent_was_down(tmp_path):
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


def test_a_thread_of_no_pod_is_moved_out_of_exclusive_ways():
    node = SimulatedNode("skx", CONFIG)
    node.run(exclusive("a", 3))
    unknown_thread = node.threads.spawn()
    node.kernel.write("cachelet-exclusive-a/tasks", f"{unknown_thread}\n")
    node.wait()
    assert (node.membership(unknown_thread), node.group_of("a")) == (("", ""), "cachelet-exclusive-a")


def test_a_foreign_group_on_the_ways_is_named():
    node = SimulatedNode("skx", CONFIG)
    node.run(exclusive("a", 3))
    node.kernel.mkdir("COS1")
    node.wait()
    assert (node.outcome("a"), "COS1" in node.message("a")) == ("Degraded ForeignOverlap", True)
    node.kernel.write("COS1/schemata", "L3:0=700;1=700\n")
    node.wait()
    assert node.outcome("a") == "Applied"


def test_a_lowered_default_group_does_not_hide_amds_maximum():
    node = SimulatedNode("amd-abmc", start=False)
    node.kernel.write("schemata", schemata.render({"MB": dict.fromkeys(node.tree()[""].schemata["MB"], 100)}))
    node.start()
    node.run(pod("a", cache="25%", bandwidth="100%"), pod("b", cache="25%"))
    node.wait()
    assert (node.gets("a"), node.gets("b")) == ("L3=f MB=4096", "L3=f MB=100")


def test_domains_with_gaps_get_exactly_their_own_values_once():
    node = SimulatedNode("amd-gaps")
    node.run(pod("a", cache="0-30%"))
    assert node.tree()[node.group_of("a")].schemata["L3"] == dict.fromkeys([*range(8), *range(16, 24)], 0x1F)
    node.tap.operations.clear()
    node.sweep()
    assert node.tap.operations == []


def test_a_rounded_value_is_not_written_again():
    node = SimulatedNode("skx")
    node.run(pod("a", bandwidth="25%"), pod("b", bandwidth="30%"), pod("c", bandwidth="5%"))
    assert node.group_of("a") == node.group_of("b") != node.group_of("c")
    assert [node.gets(uid) for uid in "ac"] == ["L3=7ff MB=30", "L3=7ff MB=10"]
    node.tap.operations.clear()
    node.sweep()
    assert node.tap.operations == []


def test_forty_equal_pods_take_one_group_which_goes_with_the_last():
    node = SimulatedNode("skx")
    uids = [f"p{n}" for n in range(40)]
    node.run(*(pod(uid, cache="25%") for uid in uids))
    (group,) = node.groups()
    assert node.tree()[group].monitors == {f"cachelet-{uid}" for uid in uids}
    node.end(*uids[:-1])
    assert node.tree()[group].monitors == {"cachelet-p39"}
    node.end(uids[-1])
    assert node.groups() == []


def test_foreign_groups_are_counted_named_and_left_alone():
    node = SimulatedNode("skx", start=False)
    foreign = [f"COS{n}" for n in range(1, 8)]
    for name in foreign:
        node.kernel.mkdir(name)
    node.start()
    node.run(pod("a", cache="25%"))
    assert (node.outcome("a"), node.groups()) == ("Degraded NoFreeSlot", foreign)
    assert ", ".join(foreign) in node.message("a")
    node.kernel.rmdir("COS4")
    node.wait()
    assert (node.outcome("a"), node.gets("a")) == ("Applied", "L3=7 MB=100")


def test_an_edit_rewrites_a_group_in_place_and_an_unmentioned_resource_returns_to_its_maximum():
    node = SimulatedNode("skx")
    node.run(pod("a", cache="25%", bandwidth="30%"))
    node.tap.operations.clear()
    node.run(pod("a", cache="25%"))
    assert node.tap.operations == [("write", "cachelet-shared-1/schemata", "MB:0=100;1=100\n")]


def test_an_edit_succeeds_on_a_full_node_when_it_frees_the_old_slot():
    node = full_node("exclusive: {max: 50%}")
    node.run(pod("waiting", cache="9ways", priority=10))
    node.tap.operations.clear()
    node.run(pod("tenant1", cache="2ways", exclusive="true"))
    assert (node.group_of("tenant1"), node.outcome("tenant1")) == ("cachelet-exclusive-tenant1", "Applied")
    assert not [op for op in node.tap.operations if op[0] == "rmdir" and "mon_groups" in op[1]], "lost its counters"


def test_a_pod_never_passes_through_the_default_group_on_its_way_to_a_class_that_a_reload_adds():
    config = "exclusive: {max: 50%}\nnamespaces: [{match: ci, exclusive: true, ceiling: {cache: 0-30%}}]\n"
    node = SimulatedNode("skx", config)
    node.run(exclusive("a", 1, namespace="ci"), pod("a", namespace="ci", class_="gold", cache="3ways"))
    visited = set()
    node.tap.after = lambda *_: visited.update(group for group, _ in node.where("a"))
    node.configure(config + "classes: {gold: {cache: 2ways}}")
    assert (node.outcome("a"), "" in visited) == ("Applied OutsideClass", False)
