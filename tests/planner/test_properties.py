"""What holds for every layout, on any machine, after any history. The limits come from tests/support/oracles.py."""

import json
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from cachelet.planner.layout import Cap
from cachelet.planner.plan import plan
from cachelet.planner.reservation import Reservation
from tests.support import oracles
from tests.support.planning import PlannedNode
from tests.support.soak import scaled
from tests.support.workloads import CONFIGS, MACHINES, UIDS, pods

RESERVATIONS = st.builds(Reservation, st.just("r"), st.integers(0, 3), st.frozensets(UIDS, max_size=2), st.booleans())
EVENTS = st.one_of(
    st.tuples(st.just("run"), pods()),
    st.tuples(st.just("run"), pods(uids=st.sampled_from("ace"))),  # These pods are under the ceiling.
    st.tuples(st.just("run"), pods(exclusive=True)),
    st.tuples(st.just("end"), UIDS),
    st.tuples(st.just("configure"), CONFIGS),
    st.tuples(st.just("reserve"), RESERVATIONS),
    st.tuples(st.just("restart")),
)
HISTORIES = st.tuples(MACHINES, CONFIGS, st.lists(EVENTS, min_size=10, max_size=25))
CAPS = st.builds(Cap, st.sampled_from(["gold", "batch"]), st.dictionaries(st.integers(0, 2), st.integers(0, 120)))
EXAMPLES = settings(max_examples=scaled(30, 2000))


def states(history):
    """Yields the node and its config after each event."""
    machine, config, events = history
    node = PlannedNode(machine, config)
    for name, *arguments in events:
        if name != "end" or arguments[0] in node.pods:
            getattr(node, name)(*arguments)
            config = arguments[0] if name == "configure" else config
            yield node, json.loads(config)


def decisions(layout):
    return {uid: (placement.group, placement.outcome, placement.phase) for uid, placement in layout.placements.items()}


@EXAMPLES
@given(HISTORIES)
def test_exclusive_ways_belong_to_one_pod_and_no_slot_is_given_twice(history):
    for node, _ in states(history):
        assert not oracles.exclusive_overlaps(node.tree, node.tree)
        assert len(node.groups()) <= node.hardware.slots
        exclusive_groups = list(filter(oracles.is_exclusive, map(node.group_of, node.pods)))
        assert len(exclusive_groups) == len(set(exclusive_groups))


@EXAMPLES
@given(HISTORIES)
def test_no_pod_is_above_its_ceiling(history):
    for node, config in states(history):
        for uid, pod in node.pods.items():
            assert not oracles.above_ceiling(config, node.hardware, pod.namespace, node.tree, node.group_of(uid))


@EXAMPLES
@given(HISTORIES)
def test_planning_again_moves_no_pod_and_changes_no_group(history):
    for node, _ in states(history):
        tree, groups = node.tree, list(map(node.group_of, node.pods))
        node.replan()
        assert (node.tree, list(map(node.group_of, node.pods))) == (tree, groups)


@EXAMPLES
@given(HISTORIES, pods(uids=st.just("new")) | pods(exclusive=True, uids=st.just("new")))
def test_a_new_pod_takes_no_slot_from_another_whatever_its_priority(history, new):
    *_, (node, _) = states((*history[:2], [*history[2], ("reserve",)]))
    placed = {uid: node.group_of(uid) for uid in node.pods if node.outcome(uid) == "Applied" and node.group_of(uid)}
    node.run(replace(new, priority=100))
    assert {uid: node.group_of(uid) for uid in placed} == placed


@EXAMPLES
@given(HISTORIES, st.lists(CAPS, min_size=1, max_size=2))
def test_caps_only_lower_bandwidth_and_change_no_decision(history, caps):
    for node, _ in states(history):
        free = plan(node.inputs())
        capped = plan(replace(node.inputs(), caps=tuple(caps)))
        assert (decisions(capped), list(capped.groups), capped.default) == (
            decisions(free),
            list(free.groups),
            free.default,
        )
        for name, group in capped.groups.items():
            before = free.groups[name].schemata
            assert {**group.schemata, "MB": None} == {**before, "MB": None}
            assert all(0 < value <= before["MB"][domain] for domain, value in group.schemata.get("MB", {}).items())
        assert plan(replace(node.inputs(), previous=capped)).groups == free.groups
