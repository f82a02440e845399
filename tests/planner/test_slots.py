"""Control groups are scarce: who shares one, who waits, and who gets the next."""

from cachelet.planner.inputs import Inputs
from cachelet.planner.plan import plan
from cachelet.policy.config import parse_text
from cachelet.policy.node import Policy
from cachelet.policy.workloads import all_workloads
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.tree import ControlGroup
from tests.support.node import pod
from tests.support.planning import THREE_SLOTS, PlannedNode


def full_node(config=""):
    node = PlannedNode(THREE_SLOTS, config)
    node.run(*(pod(f"tenant{n}", cache=f"{n + 1}ways") for n in range(node.layout.free_slots)))
    return node


def test_requests_that_round_alike_share_a_group():
    node = PlannedNode("skx")
    node.run(pod("a", bandwidth="25%"), pod("b", bandwidth="30%"), pod("c", bandwidth="5%"))
    assert node.group_of("a") == node.group_of("b") != node.group_of("c")
    assert [node.gets(uid) for uid in "ac"] == ["L3=7ff MB=30", "L3=7ff MB=10"]


def test_forty_equal_pods_take_one_group_which_goes_with_the_last():
    node = PlannedNode("skx")
    uids = [f"p{n}" for n in range(40)]
    node.run(*(pod(uid, cache="25%") for uid in uids))
    (group,) = node.groups()
    assert node.tree[group].monitors == {f"cachelet-{uid}" for uid in uids}
    node.end(*uids[:-1])
    assert node.tree[group].monitors == {"cachelet-p39"}
    node.end(uids[-1])
    assert node.groups() == []


def test_a_pod_that_equals_a_class_shares_its_group():
    node = PlannedNode("skx", "classes: {batch: {cache: 0-30%}}")
    node.run(pod("a", cache="0xf"))
    assert node.groups() == ["cachelet-class-batch"] == [node.group_of("a")]


def test_a_limit_that_applies_to_the_whole_group_gets_a_group_per_pod():
    node = PlannedNode("amd")
    node.run(pod("a", bandwidth="30%"), pod("b", bandwidth="30%"), pod("c", cache="25%"), pod("d", cache="25%"))
    assert [node.group_of(uid) for uid in "abcd"] == ["cachelet-pod-a", "cachelet-pod-b", *["cachelet-shared-1"] * 2]


def test_without_a_slot_such_a_pod_shares_an_equal_group_and_is_told():
    node = PlannedNode("amd")
    node.run(*(pod(f"p{n}", bandwidth="30%") for n in range(16)))
    assert (node.gets("p15"), node.outcome("p15")) == ("L3=ffff MB=48", "Degraded SharedBandwidth")
    node.end("p0")
    assert (node.group_of("p15"), node.outcome("p15")) == ("cachelet-pod-p15", "Applied")


def test_waiting_pods_are_promoted_by_priority_then_age_and_nobody_is_evicted():
    node = full_node()
    node.run(pod("old", cache="7ways"), pod("young", cache="8ways"), pod("vip", cache="9ways", priority=10))
    assert {node.outcome(uid) for uid in ("old", "young", "vip")} == {"Degraded NoFreeSlot"}
    assert {node.outcome(f"tenant{n}") for n in range(3)} == {"Applied"}
    promoted = []
    for n in range(3):
        node.end(f"tenant{n}")
        promoted += [uid for uid in ("old", "young", "vip") if node.outcome(uid) == "Applied" and uid not in promoted]
    assert promoted == ["vip", "old", "young"]


def test_a_waiting_pod_falls_back_to_its_class():
    node = full_node("classes: {batch: {cache: 0-30%, bandwidth: 30%}}")
    node.run(pod("a", class_="batch", cache="9ways"))
    assert (node.group_of("a"), node.outcome("a")) == ("cachelet-class-batch", "Degraded NoFreeSlot")


def test_a_pod_that_asks_for_what_the_default_group_has_needs_no_slot():
    node = full_node()
    node.run(pod("a", cache="0-100%"))
    assert (node.group_of("a"), node.outcome("a")) == ("", "Applied")


def test_foreign_groups_are_counted_and_named():
    foreign = [f"COS{n}" for n in range(1, 8)]
    node = PlannedNode("skx", foreign=foreign)
    node.run(pod("a", cache="25%"))
    assert (node.outcome("a"), node.groups()) == ("Degraded NoFreeSlot", [])
    assert ", ".join(foreign) in node.message("a")
    del node.foreign["COS4"]
    node.replan()
    assert (node.outcome("a"), node.gets("a")) == ("Applied", "L3=7 MB=100")


def test_an_edit_rewrites_a_group_in_place_and_an_unmentioned_resource_returns_to_its_maximum():
    node = PlannedNode("skx")
    node.run(pod("a", cache="25%", bandwidth="30%"))
    node.run(pod("a", cache="25%"))
    assert (node.group_of("a"), node.gets("a")) == ("cachelet-shared-1", "L3=7 MB=100")


def test_an_edit_succeeds_on_a_full_node_when_it_frees_the_old_slot():
    node = full_node("exclusive: {max: 50%}")
    node.run(pod("waiting", cache="9ways", priority=10))
    node.run(pod("tenant1", cache="2ways", exclusive="true"))
    assert (node.group_of("tenant1"), node.outcome("tenant1")) == ("cachelet-exclusive-tenant1", "Applied")


def test_classes_come_before_pods_and_those_that_do_not_fit_are_reported():
    node = PlannedNode(
        THREE_SLOTS, "classes: {a: {cache: 1way}, b: {cache: 2ways}, c: {cache: 3ways}, d: {cache: 4ways}}"
    )
    node.run(pod("p", class_="d"))
    assert node.groups() == [f"cachelet-class-{name}" for name in "abc"]
    assert node.layout.problems == ("cachelet-class-d is not made: all 3 control groups of this node are in use",)
    assert node.outcome("p") == "Degraded NoFreeSlot"


def test_after_a_restart_a_shared_group_stays_with_the_pod_that_was_not_edited_meanwhile():
    node = PlannedNode("skx", "exclusive: {max: 50%}")
    node.run(pod("a", cache="25%"), pod("b", cache="25%"))
    group = node.group_of("b")
    node.restart(pod("a", cache="50%", priority=1))
    assert (node.group_of("b"), node.gets("b"), node.gets("a")) == (group, "L3=7 MB=100", "L3=3f MB=100")


def test_the_older_of_two_pods_gets_the_last_slot_in_whichever_order_they_are_listed():
    node = PlannedNode(THREE_SLOTS, foreign=["COS1", "COS2"])
    old, young = pod("old", cache="1way"), pod("young", cache="2ways")
    node.restart(young, old)
    assert [node.outcome(uid) for uid in ("old", "young")] == ["Applied", "Degraded NoFreeSlot"]


def test_a_new_pod_takes_over_the_equal_group_of_one_that_has_just_gone():
    node = PlannedNode().run(pod("old", cache="25%"))
    del node.pods["old"]
    assert node.run(pod("new", cache="25%")).groups() == ["cachelet-shared-1"]


def test_a_new_group_does_not_get_the_name_of_one_that_is_yet_to_be_removed():
    node = PlannedNode()
    node.foreign["cachelet-shared-1"] = ControlGroup(node.unrestricted)
    assert node.run(pod("a", cache="25%")).groups() == ["cachelet-shared-2"]


def test_when_another_tool_takes_a_slot_the_pod_whose_group_exists_keeps_it():
    node = full_node()
    node.foreign["COS1"] = ControlGroup(node.unrestricted)
    inputs = node.inputs()
    del inputs.tree[node.group_of("tenant0")]
    assert [uid for uid, placement in plan(inputs).placements.items() if placement.waiting] == ["tenant0"]


def test_without_resctrl_only_the_pods_that_ask_for_something_are_degraded():
    policy = Policy(parse_text("classes: {gold: {cache: 50%}}"), Hardware(), "resctrl is not mounted")
    layout = plan(Inputs(policy, all_workloads(policy, [pod("gold", class_="gold"), pod("plain")]), {}))
    assert [placement.outcome.reason for placement in layout.placements.values()] == ["NoResctrl", ""]
