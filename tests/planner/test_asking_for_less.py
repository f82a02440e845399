"""Asking for less never gives more, and a newcomer never degrades a pod of higher priority."""

from dataclasses import replace

import pytest

from cachelet.planner.inputs import Unconfirmed
from cachelet.planner.layout import Cap
from cachelet.planner.plan import plan
from cachelet.planner.reservation import Reservation
from cachelet.resctrl.tree import ControlGroup
from tests.support.node import SimulatedNode, pod
from tests.support.paths import ROOT
from tests.support.planning import PlannedNode, exclusive

EXAMPLE = (ROOT / "examples/config.yaml").read_text()
CLASSES = "classes: {gold: {cache: 30-100%}, batch: {cache: 0-30%, bandwidth: 30%}}\nexclusive: {max: 50%}\n"


def full(*pods, profile="skx", config="", slots=None):
    """A node that has slots only for its classes and for these pods."""
    classes = len(PlannedNode(profile, config).groups())
    return PlannedNode(profile, config, slots=slots or classes + len(pods)).run(*pods)


def test_a_pod_without_a_slot_waits_in_the_nearest_group_that_is_at_least_as_tight():
    node = full(pod("a", bandwidth="10%"), pod("b", bandwidth="30%"), pod("c", bandwidth="50%"))
    node.run(pod("new", bandwidth="40%"))
    assert (node.group_of("new"), node.outcome("new")) == (node.group_of("b"), "Degraded NoFreeSlot")
    assert node.message("new").endswith("it waits in the group cachelet-shared-2")


def test_a_waiting_pod_keeps_no_group_alive_even_after_a_rejected_edit():
    node = full(pod("a", bandwidth="10%")).run(pod("new", bandwidth="20%"), pod("vip", bandwidth="50%", priority=1))
    node.run(pod("new", bandwidth="plenty"))
    assert node.gets("new") == "L3=7ff MB=10"
    node.end("a")
    assert (node.outcome("vip"), node.gets("vip")) == ("Applied", "L3=7ff MB=50")


def test_a_waiting_pod_does_not_move_for_a_nearer_group_but_does_when_its_own_loosens():
    node = full(pod("a", bandwidth="10%"), pod("b", bandwidth="90%")).run(pod("new", bandwidth="40%"))
    assert node.run(pod("b", bandwidth="30%")).gets("new") == "L3=7ff MB=10"
    node.restart()
    assert node.gets("new") == "L3=7ff MB=10"
    assert node.run(pod("a", bandwidth="80%")).gets("new") == "L3=7ff MB=30"


def test_a_restart_does_not_move_a_waiting_pod_because_a_rejected_pod_could_fall_back_to_its_group():
    config = """
    classes: {batch: {cache: 1way, bandwidth: 5%}}
    qos: {BE: batch}
    exclusive: {max: 50%}
    namespaces: [{match: [ci], ceiling: {cache: 70-100%, bandwidth: 20%}}]
    """
    node = PlannedNode("amd", config).run(
        pod("first", cache="1way", exclusive="true"),
        pod("typo", "ci", qos="BestEffort", class_="gold"),
        pod("waiting", cache="50%", exclusive="true", bandwidth="50%"),
    )
    before = node.group_of("waiting")
    assert before.startswith("cachelet-ceiling-")
    node.restart()
    assert (node.group_of("waiting"), node.group_of("typo")) == (before, "cachelet-pod-typo")


def test_a_waiting_pod_leaves_the_default_group_when_it_gets_a_class_and_not_at_the_next_restart():
    config = "monitoring: none\nexclusive: {max: 3ways}\ndefault: {cache: 1way}\n"
    node = SimulatedNode("skx", config)
    node.run(pod("first", cache="2ways", exclusive="true"))
    node.run(pod("waiting", qos="BestEffort", cache="2ways", exclusive="true"))
    assert node.group_of("waiting") == ""
    node.configure(config + "classes: {batch: {cache: 50%}}\nqos: {BE: batch}")
    assert node.group_of("waiting") == "cachelet-class-batch"
    node.restart()
    assert node.group_of("waiting") == "cachelet-class-batch"


def test_a_pod_does_not_wait_in_a_class_that_its_namespace_may_not_use():
    node = full(config="classes: {slow: {bandwidth: 10%}}\nnamespaces: [{match: [ci], classes: []}]")
    node.run(pod("barred", "ci", bandwidth="20%"), pod("allowed", bandwidth="20%"))
    assert (node.group_of("barred"), node.group_of("allowed")) == ("", "cachelet-class-slow")


def test_a_pod_waits_under_a_limit_for_the_whole_group_only_while_that_has_no_members():
    node = full(profile="amd", config="classes: {slow: {bandwidth: 10%}}")
    node.run(pod("a", bandwidth="20%"), pod("b", bandwidth="30%"))
    node.restart(unconfirmed=Unconfirmed(frozenset("b")))
    node.replan(unconfirmed=Unconfirmed())
    assert node.group_of("a") == node.group_of("b") == "cachelet-class-slow"
    node.run(pod("member", class_="slow"))
    assert node.group_of("a") == node.group_of("b") == ""


def test_no_pod_waits_in_exclusive_or_reserved_ways():
    node = full(exclusive("db", 1, bandwidth="10%"), config="exclusive: {max: 50%}", slots=2)
    node.reserve(Reservation("r", 0, frozenset({"owner"})))
    node.run(pod("owner", bandwidth="10%"), pod("new", bandwidth="20%"))
    assert node.group_of("new") == ""


def test_a_pod_that_waits_for_exclusive_ways_is_held_to_its_bandwidth_but_not_to_their_number():
    node = PlannedNode("skx", "exclusive: {max: 1way}").run(pod("a", cache="1way"), pod("b", bandwidth="10%"))
    node.run(exclusive("plain", 2), exclusive("slow", 2, bandwidth="20%"))
    assert (node.gets("plain"), node.gets("slow")) == ("L3=7ff MB=100", "L3=7ff MB=10")


def test_a_waiting_pod_does_not_lift_the_cap_on_a_group():
    node = full(pod("a", class_="batch", cache="1way"), config=CLASSES).run(pod("new", cache="2ways"))
    node.replan(caps=(Cap("batch", {0: 10, 1: 10}),))
    assert (node.group_of("new"), node.gets("a")) == (node.group_of("a"), "L3=1 MB=10")


@pytest.mark.parametrize("monitoring", ["all", "none"])
def test_a_pod_that_an_earlier_release_left_waiting_in_the_default_group_stays_until_it_is_edited(monitoring):
    node = full(config=f"classes: {{slow: {{bandwidth: 10%}}}}\nmonitoring: {monitoring}").run(pod("old"))
    node.restart(replace(pod("old", bandwidth="20%"), started=True))
    node.replan()
    assert (node.group_of("old"), node.outcome("old")) == ("", "Degraded NoFreeSlot")
    assert "where the agent found it" in node.message("old")
    assert node.run(pod("old", bandwidth="30%")).group_of("old") == "cachelet-class-slow"


def test_a_newcomer_waits_for_exclusive_ways_that_a_pod_of_higher_priority_needs():
    node = PlannedNode("skx", CLASSES).run(pod("critical", cache="11Mi", priority=2_000_000_000), exclusive("new", 4))
    assert (node.outcome("critical"), node.outcome("new")) == ("Applied", "Degraded PoolInUse")
    node.restart()
    assert node.outcome("new") == "Degraded PoolInUse"
    assert node.run(exclusive("new", 3)).outcome("new") == "Applied"
    node.run(exclusive("new", 4))
    assert (node.outcome("critical"), node.outcome("new"), node.gets("new")) == (
        "Applied",
        "Degraded PoolInUse",
        "L3=7 MB=100",
    )
    node.end("critical")
    assert (node.outcome("new"), node.gets("new")) == ("Applied", "L3=f MB=100")


def test_a_pod_of_higher_priority_that_comes_later_takes_no_ways_back():
    node = PlannedNode("skx", CLASSES).run(exclusive("db", 4), pod("critical", cache="11Mi", priority=1))
    node.restart()
    assert (node.outcome("db"), node.outcome("critical")) == ("Applied", "Degraded PoolTooSmall")


@pytest.mark.parametrize(
    ("name", "size", "gets", "outcome"),
    [
        ("gold", "4Mi", "L3=7 MB=100", "Applied OutsideClass"),
        ("batch", "8Mi", "L3=3f MB=30", "Applied OutsideClass"),
        ("batch", "4Mi", "L3=7 MB=30", "Applied"),
    ],
)
def test_a_size_that_leaves_its_class_is_warned_of(name, size, gets, outcome):
    node = PlannedNode("skx", CLASSES).run(pod("a", class_=name, cache=size))
    assert (node.gets("a"), node.outcome("a")) == (gets, outcome)


def test_a_bandwidth_in_percent_is_not_taken_for_a_size():
    node = PlannedNode("skx", CLASSES).run(pod("a", class_="batch", cache="2ways", bandwidth="50%"))
    assert node.outcome("a") == "Applied"


def test_the_example_config_keeps_a_size_inside_its_class():
    node = PlannedNode("skx", EXAMPLE)
    node.run(pod("a", qos="Guaranteed", cache="4Mi"), pod("b", qos="BestEffort", cache="8Mi"))
    assert (node.gets("a"), node.outcome("a")) == ("L3=70 MB=100", "Applied")
    assert (node.gets("b"), node.outcome("b")) == ("L3=f MB=30", "Degraded TooLarge")
    node.run(exclusive("db", 3, namespace="databases"))
    assert (node.gets("a"), node.gets("db")) == ("L3=1c0 MB=100", "L3=7 MB=100")


@pytest.mark.parametrize(("size", "mask"), [("2ways", "c0"), ("7ways", "7f0")])
def test_without_a_class_a_size_starts_in_the_default_group_and_is_not_cut(size, mask):
    node = PlannedNode("skx", "{sizes: WithinClass, default: {cache: 50-100%}}").run(pod("a", cache=size))
    assert (node.gets("a"), node.outcome("a")) == (f"L3={mask} MB=100", "Applied")


def test_an_entry_of_nodes_can_choose_the_rule_for_sizes():
    node = PlannedNode("skx", CLASSES + "nodes: [{selector: {}, sizes: WithinClass}]")
    assert (node.policy.config.sizes, node.policy.config.for_node({}).sizes) == ("FromLowestWay", "WithinClass")


@pytest.mark.parametrize(
    "override", [{"bandwidth": "20%"}, {"cache": "0-10%"}, {"koordinator": '{"mb": {"schemata": {"percent": 20}}}'}]
)
def test_leaving_a_shared_bandwidth_limit_is_warned_of_while_it_raises_the_total(override):
    node = PlannedNode("amd", CLASSES).run(pod("a", class_="batch", **override))
    assert node.outcome("a") == "Applied"
    node.run(pod("b", class_="batch"))
    assert (node.outcome("a"), node.outcome("b")) == ("Applied LeavesSharedLimit", "Applied")
    assert "`kubectl cachelet throttle` slows one pod, but also gives it a separate limit" in node.message("a")
    per_core = PlannedNode("skx", CLASSES).run(pod("a", class_="batch", **override), pod("b", class_="batch"))
    assert per_core.outcome("a") == "Applied"


def test_pods_that_all_leave_a_shared_limit_are_warned_once_their_own_add_up_to_more():
    node = PlannedNode("amd", CLASSES).run(*(pod(uid, class_="batch", bandwidth="10%") for uid in "abc"))
    assert node.outcome("a") == "Applied"
    assert node.run(pod("d", class_="batch", bandwidth="10%")).outcome("a") == "Applied LeavesSharedLimit"


def test_a_pod_keeps_the_limits_that_another_tool_put_on_the_default_group():
    node = SimulatedNode("skx", "exclusive: {max: 50%}")
    node.run(pod("a", bandwidth="30%"), pod("b", cache="50%"))
    node.kernel.write("schemata", "L3:0=f;1=f\nMB:0=50;1=50\n")
    node.wait(5)

    def lines(uid):
        return {name: line[0] for name, line in node.tree()[node.group_of(uid)].schemata.items()}

    assert (lines("a"), lines("b")) == ({"L3": 0xF, "MB": 30}, {"L3": 0x3F, "MB": 50})
    node.run(exclusive("db", 3))
    assert (lines("a"), lines("db")) == ({"L3": 0x38, "MB": 30}, {"L3": 0x7, "MB": 50})


@pytest.mark.parametrize("mask", [0xF, 0x7F0, 0x7FF])
def test_a_plan_without_the_backup_of_the_default_group_gives_the_same_masks(mask):
    node = PlannedNode("skx", "exclusive: {max: 50%}")
    node.replan(default_backup={"L3": {0: mask, 1: mask}})
    node.run(exclusive("db", 3), pod("a", bandwidth="30%"))
    tree = {name: ControlGroup(group.schemata) for name, group in node.tree.items()}
    foreseen = plan(replace(node.inputs(), tree=tree, default_backup={}))
    assert foreseen.group_of("a").schemata["L3"] == node.tree[""].schemata["L3"]


def test_a_pod_that_is_edited_to_ask_for_less_and_finds_no_slot_stays_in_its_group():
    node = full(pod("a", bandwidth="50%")).run(pod("b", bandwidth="50%"), pod("b", bandwidth="20%"))
    assert (node.gets("b"), node.outcome("b")) == ("L3=7ff MB=50", "Degraded NoFreeSlot")
    node.restart()
    assert node.gets("b") == "L3=7ff MB=50"
    assert node.run(pod("b", cache="2ways")).gets("b") == "L3=7ff MB=100"


def test_a_pod_whose_own_bandwidth_limit_a_newcomer_divides_is_warned():
    node = full(pod("vip", bandwidth="20%", priority=1), profile="amd").run(pod("new", bandwidth="20%"))
    for _ in ("as planned", "after a restart"):
        assert (node.outcome("vip"), node.outcome("new")) == ("Applied SharedBandwidth", "Degraded SharedBandwidth")
        node.restart()
    node.end("new")
    assert node.outcome("vip") == "Applied"
