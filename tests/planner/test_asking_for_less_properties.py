"""Asking for less never gives more, on random nodes and histories. The amounts come from tests/support/oracles.py."""

import json
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import oracles
from tests.support.node import pod
from tests.support.planning import PlannedNode, exclusive
from tests.support.soak import scaled

EXAMPLES = settings(max_examples=scaled(40, 2000))
MACHINES = st.sampled_from(["skx", "amd", "spr:cdp", "skx:mba_MBps", "hsw"])
SIZES = st.sampled_from(["2ways", "25%", "50%", "80%", "100%"])
POSITIONS = st.sampled_from(["0-30%", "30-100%", "20-80%"])
BANDWIDTHS = st.sampled_from(["10%", "20%", "50%"])
ASKS = st.fixed_dictionaries({}, optional={"cache": SIZES | POSITIONS, "bandwidth": BANDWIDTHS})
UIDS = st.sampled_from("abcdefg")


@st.composite
def _pods(draw):
    uid, asks = draw(UIDS), draw(ASKS | st.just({"class_": "slow"}))
    if draw(st.integers(0, 3)) == 0:
        asks = {"cache": draw(st.sampled_from(["2ways", "3ways"])), "exclusive": "true"}
    return pod(uid, "ci" if uid in "ab" and "class_" not in asks else "default", priority=ord(uid) % 3, **asks)


RUN = st.tuples(st.just("run"), _pods())
EVENTS = st.one_of(RUN, st.tuples(st.just("end"), UIDS), st.tuples(st.just("restart")))
HISTORIES = st.tuples(MACHINES, st.integers(2, 4), ASKS, st.lists(EVENTS, min_size=8, max_size=16))


@st.composite
def _crowded_histories(draw):
    """Every pod starts with a limit of its own, so that most must wait. Then they are edited, and some end."""
    percent = st.integers(1, 9).map(lambda tens: f"{tens}0%")
    asks = st.fixed_dictionaries({"bandwidth": percent}) | st.fixed_dictionaries({"cache": percent})

    def run(uid):
        return "run", pod(uid, "ci" if uid in "ab" else "default", priority=ord(uid) % 3, **draw(asks))

    start = [run(uid) for uid in draw(st.permutations("abcdefg"))]
    edits = [run(uid) for uid in draw(st.lists(UIDS, min_size=4, max_size=6))]
    member = [("run", pod("member", class_="slow"))] * draw(st.booleans())
    slow = draw(st.sampled_from([{"bandwidth": "10%"}, {"cache": "20%"}, {"cache": "10%", "bandwidth": "20%"}]))
    return draw(MACHINES), 3, slow, [*start, *member, *edits, *draw(st.lists(EVENTS, min_size=4, max_size=8))]


def config_with(slow, **more):
    rules = [{"match": ["ci"], "classes": [], "exclusive": True}]
    rest = {"exclusive": {"max": "50%"}, "bandwidthCapacity": "20GB/s", "namespaces": rules}
    return json.dumps({"classes": {"slow": slow}, **rest, **more})


def states(history):
    machine, slots, slow, events = history
    node = PlannedNode(machine, config_with(slow), slots=slots)
    for name, *arguments in events:
        if name != "end" or arguments[0] in node.pods:
            getattr(node, name)(*arguments)
            yield node


def asks_of(each):
    return {key.removeprefix("cachelet.io/"): value for key, value in each.annotations.items()}


def waiting(node):
    return [uid for uid in node.pods if node.outcome(uid) == "Degraded NoFreeSlot"]


def members(node, group):
    return [uid for uid in node.pods if node.group_of(uid) == group and uid not in waiting(node)]


def exceeds(node, group, allocation):
    """The values of a group that are above an allocation, which the oracle takes as a ceiling."""
    config = {"namespaces": [{"match": "*", "ceiling": allocation}], "bandwidthCapacity": "20GB/s"}
    return oracles.above_ceiling(config, node.hardware, "any", node.tree, group)


def costs_nothing(node, uid, group):
    if oracles.is_exclusive(group) or (group == "cachelet-class-slow" and node.pods[uid].namespace == "ci"):
        return False
    bandwidth = node.hardware.bandwidth
    metered = bandwidth and not bandwidth.per_core and node.tree[group].schemata["MB"] != node.unrestricted["MB"]
    return not (metered and members(node, group))


@EXAMPLES
@given(_crowded_histories())
def test_a_waiting_pod_has_no_more_than_it_asked_for_if_any_group_can_take_it_at_no_cost(history):
    for node in states(history):
        for uid in waiting(node):
            asks, group = asks_of(node.pods[uid]), node.group_of(uid)
            assert not group or costs_nothing(node, uid, group)
            assert node.message(uid).count(f"it waits in the {f'group {group}' if group else 'default group'}") == 1
            if "exclusive" not in asks and exceeds(node, group, asks):
                assert not [g for g in node.groups() if costs_nothing(node, uid, g) and not exceeds(node, g, asks)]


@EXAMPLES
@given(_crowded_histories())
def test_waiting_pods_keep_no_group_alive_and_a_restart_moves_none(history):
    for node in states(history):
        assert all(members(node, group) for group in node.groups() if group != "cachelet-class-slow")
        before = node.tree
        node.restart()
        assert node.tree == before


@EXAMPLES
@given(_crowded_histories())
def test_a_waiting_pod_is_not_moved_while_its_group_can_keep_it(history):
    before = {}
    for node in states(history):
        for uid in waiting(node):
            group, asks = before.get(node.pods[uid].created), asks_of(node.pods[uid])
            if group in node.groups() and "exclusive" not in asks:
                can_stay = costs_nothing(node, uid, group) and not exceeds(node, group, asks)
                assert node.group_of(uid) == group or not can_stay
        before = {node.pods[uid].created: node.group_of(uid) for uid in waiting(node)}


@EXAMPLES
@given(HISTORIES, SIZES, st.integers(2, 5), st.integers(0, 2))
def test_a_newcomer_degrades_no_pod_of_higher_priority(history, size, ways, priority):
    machine, _, slow, events = history
    *_, node = states((machine, 7, slow, [("run", pod("vip", cache=size, priority=3)), *events]))
    applied = [uid for uid, p in node.pods.items() if p.priority > priority and node.outcome(uid).startswith("Applied")]
    assert "vip" in applied
    node.run(exclusive("new", ways, priority=priority))
    assert [uid for uid in applied if not node.outcome(uid).startswith("Applied")] == []
    assert not exceeds(node, node.group_of("vip"), {"cache": size})


@EXAMPLES
@given(
    MACHINES, SIZES | POSITIONS, SIZES, st.sampled_from([0, 2, 3]), st.sampled_from(["FromLowestWay", "WithinClass"])
)
def test_a_size_is_inside_its_class_or_else_warned_of(machine, ways_of_class, size, taken, rule):
    node = PlannedNode(machine, config_with({"cache": ways_of_class}, sizes=rule))
    node.run(*([exclusive("db", taken)] if taken else []), pod("a", class_="slow", cache=size))
    outside = bool(exceeds(node, node.group_of("a"), {"cache": ways_of_class}))
    assert ("reaches outside" in node.message("a")) == outside
    assert not (outside and rule == "WithinClass")


@EXAMPLES
@given(st.sampled_from([0x3, 0xF, 0x3C, 0x7F0]), st.sampled_from([20, 50, 100]), HISTORIES)
def test_what_a_pod_does_not_ask_for_is_as_another_tool_left_the_default_group(mask, percent, history):
    node = PlannedNode("skx", config_with({}))
    node.unrestricted = {"L3": {0: mask, 1: mask}, "MB": {0: percent, 1: percent}}
    node.replan(default_backup=node.unrestricted)
    for each in (replace(event[1], namespace="default") for event in history[3] if event[0] == "run"):
        node.run(each)
        for uid in node.pods:
            asks, lines = asks_of(node.pods[uid]), node.tree[node.group_of(uid)].schemata
            for key, line in (("cache", "L3"), ("bandwidth", "MB")):
                if asks.keys().isdisjoint({key, "class"}) and uid not in waiting(node):
                    assert node.outcome(uid).startswith("Degraded") or lines[line] == node.tree[""].schemata[line]
