"""For any order of pod events, edits, reloads, restarts and drift, on any machine, the tree ends up as planned."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.soak import scaled
from tests.support.workloads import CONFIGS, MACHINES, UIDS, pods
from tests.support.world import World

CEILING = {"match": ["ci-*"], "ceiling": {"cache": "20-60%", "bandwidth": "50%"}, "exclusive": True}
OURS = st.integers(0, 20)
POD_EVENTS = st.one_of(
    st.tuples(st.just("run"), pods()),
    st.tuples(st.just("run"), pods()),
    st.tuples(st.just("run"), pods(exclusive=True)),
    st.tuples(st.just("end"), UIDS),
    st.tuples(st.just("fork"), UIDS),
    st.tuples(st.just("configure"), CONFIGS),
    st.tuples(st.just("restart")),
    st.tuples(st.just("kill_after"), st.integers(1, 6)),
)
DRIFT = st.one_of(
    st.tuples(st.just("scribble"), OURS),
    st.tuples(st.just("remove_group"), OURS),
    st.tuples(st.just("remove_monitor"), UIDS),
    st.tuples(st.just("pull_thread"), UIDS, OURS),
    st.tuples(st.just("plant_orphan"), OURS),
    st.tuples(st.just("toggle_foreign"), st.integers(0, 6)),
    st.tuples(st.just("go_down")),
    st.tuples(st.just("wait")),
)


@settings(max_examples=scaled(60, 3000))
@given(MACHINES, CONFIGS, st.lists(st.one_of(POD_EVENTS, DRIFT), min_size=8, max_size=30))
def test_the_tree_converges_on_the_plan_and_foreign_groups_are_untouched(machine, config, steps):
    world = World(machine, config)
    world.play(steps)
    world.finish()
    world.assert_converged()
    world.assert_stable()


@settings(max_examples=scaled(40, 2000))
@given(MACHINES, CONFIGS, st.lists(POD_EVENTS, min_size=8, max_size=25))
def test_no_pod_is_ever_above_its_ceiling(machine, config, steps):
    world = World(machine, json.dumps({"namespaces": [CEILING], **json.loads(config)}))
    for step in steps:
        world.play([step] if step[0] != "kill_after" else [])
        world.assert_within_ceilings()


@settings(max_examples=scaled(40, 2000))
@given(MACHINES, CONFIGS, st.lists(POD_EVENTS, min_size=8, max_size=25))
def test_after_any_single_write_exclusive_ways_are_nobody_elses(machine, config, steps):
    world = World(machine, config)
    world.audit = world.assert_exclusive_ways_are_exclusive
    world.play(steps)
    world.finish()
    world.assert_converged()
