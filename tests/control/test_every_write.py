"""After every single write, on every machine, exclusive ways are exclusive and no pod is above its ceiling."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.soak import scaled
from tests.support.workloads import ALL_MACHINES, CONFIGS, UIDS, pods
from tests.support.world import World

pytestmark = pytest.mark.slow

CEILINGS = st.fixed_dictionaries(
    {
        "cache": st.sampled_from(["30%", "5%", "0-30%", "20-60%", "70-100%"]),
        "bandwidth": st.sampled_from(["20%", "50%"]),
    }
)
EVENTS = st.one_of(
    st.tuples(st.just("run"), pods()),
    st.tuples(st.just("run"), pods(uids=st.sampled_from("ace"))),  # These pods are under the ceiling.
    st.tuples(st.just("run"), pods(exclusive=True)),
    st.tuples(st.just("run"), pods(exclusive=True)),
    st.tuples(st.just("end"), UIDS),
    st.tuples(st.just("configure"), CONFIGS),
    st.tuples(st.just("restart")),
)


def under(ceiling, config):
    given = json.loads(config)
    rules = [{"match": "ci-*", "ceiling": ceiling, "exclusive": True}]
    exclusive = given["exclusive"] or {"max": "50%"}
    return json.dumps({**given, "exclusive": exclusive, "namespaces": rules, "bandwidthCapacity": "32GB/s"})


@pytest.mark.parametrize("machine", ALL_MACHINES)
@settings(max_examples=scaled(6, 400))
@given(CEILINGS, CONFIGS, st.lists(EVENTS, min_size=10, max_size=20))
def test_layouts_are_accepted_exclusive_within_ceilings_and_stable(machine, ceiling, config, events):
    world = World(machine, under(ceiling, config))
    node = world.node
    confined = set()

    def after_each_write():
        world.assert_exclusive_ways_are_exclusive()
        world.assert_within_ceilings(confined, count_only=True)

    world.audit = after_each_write
    for name, *arguments in events:
        world.play([(name, under(ceiling, *arguments)) if name == "configure" else (name, *arguments)])
        assert node.counters["errors"] == 0, "the simulator refused a write"
        world.assert_within_ceilings()
        confined = node.pods.keys() & set("ace")
    world.finish()
    world.assert_converged()
    world.assert_stable()
