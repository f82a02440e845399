"""What must hold on every machine, whatever pods and configs come and go.

The limits are worked out here from the rules in docs/config.md, and compared with what the simulator reads back.
"""

import json
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cachelet.resctrl.tree import read_tasks
from tests.support.soak import scaled
from tests.support.workloads import ALL_MACHINES, CONFIGS, UIDS, pods
from tests.support.world import World

pytestmark = pytest.mark.slow

# A range of the cache, or a size if it starts at None; and a percentage of bandwidth.
CEILINGS = st.tuples(st.sampled_from([(None, 30), (None, 5), (0, 30), (20, 60), (70, 100)]), st.sampled_from([20, 50]))
EVENTS = st.one_of(
    st.tuples(st.just("run"), pods()),
    st.tuples(st.just("run"), pods(uids=st.sampled_from("ace"))),  # the pods under the ceiling
    st.tuples(st.just("run"), pods(exclusive=True)),
    st.tuples(st.just("run"), pods(exclusive=True)),
    st.tuples(st.just("end"), UIDS),
    st.tuples(st.just("configure"), CONFIGS),
    st.tuples(st.just("restart")),
)
CAPACITY = 32_000_000_000


def under(ceiling, config):
    (low, high), percent = ceiling
    limits = {"cache": f"{high}%" if low is None else f"{low}-{high}%", "bandwidth": f"{percent}%"}
    given = json.loads(config)
    rules = [{"match": "ci-*", "ceiling": limits, "exclusive": True}]
    exclusive = given["exclusive"] or {"max": "50%"}
    return json.dumps({**given, "exclusive": exclusive, "namespaces": rules, "bandwidthCapacity": f"{CAPACITY}B/s"})


def ceil(dividend, divisor):
    return -(-dividend // divisor)


def allowed_ways(cache, low, high, taken):
    start, end = widened(ceil(cache.ways * (low or 0), 100), ceil(cache.ways * high, 100), cache.min_ways)
    pool = cache.ways - taken
    if low is not None:
        start, end = widened(ceil(start * pool, cache.ways), ceil(end * pool, cache.ways), cache.min_ways)
    return set(range(taken + start, taken + min(end, pool)))


def widened(start, end, minimum):
    start = max(0, min(start, end - minimum))
    return start, max(end, start + minimum)


def allowed_bandwidth(bandwidth, percent):
    unit = {"percent": CAPACITY // 100, "1/8 GB/s": 125_000_000, "MiB/s": 2**20}[bandwidth.unit]
    return CAPACITY * percent // 100 // unit


def ways_in(mask):
    return {way for way in range(mask.bit_length()) if mask >> way & 1}


def l3_cells(group):
    lines = (line for name, line in group.schemata.items() if name in ("L3", "L3CODE", "L3DATA"))
    return {(domain, way) for line in lines for domain, mask in line.items() for way in ways_in(mask)}


def is_exclusive(name):
    return name.startswith("cachelet-exclusive-")


def assert_exclusive_ways_are_nobody_elses(node):
    tree = node.tree()
    inhabited = [name for name in tree if not name or read_tasks(node.kernel, name)]
    for one, other in combinations(inhabited, 2):
        if is_exclusive(one) or is_exclusive(other):
            assert l3_cells(tree[one]).isdisjoint(l3_cells(tree[other])), node.tap.operations[-5:]


def assert_within(ceiling, node, hardware):
    (low, high), percent = ceiling
    tree = node.tree()
    taken = len({way for name in filter(is_exclusive, tree) for _, way in l3_cells(tree[name])})
    for uid in node.pods.keys() & set("ace"):
        group = node.group_of(uid)
        lines = tree[group].schemata
        for cache in hardware.level("L3"):
            for mask in lines[cache.name].values():
                if is_exclusive(group):
                    assert mask.bit_count() <= len(allowed_ways(cache, low, high, 0))
                else:
                    assert ways_in(mask) <= allowed_ways(cache, low, high, taken)
        if hardware.bandwidth:
            assert max(lines["MB"].values()) <= allowed_bandwidth(hardware.bandwidth, percent)


def assert_never_more(ceiling, node, hardware, uids):
    """Between writes the pool is on the move, so only the number of ways can be compared."""
    (low, high), percent = ceiling
    tree = node.tree()
    for group in {group for uid in uids & node.pods.keys() for group, _ in node.where(uid)}:
        lines = tree[group].schemata
        for cache in hardware.level("L3"):
            assert max(map(int.bit_count, lines[cache.name].values())) <= len(allowed_ways(cache, low, high, 0))
        if hardware.bandwidth:
            assert max(lines["MB"].values()) <= allowed_bandwidth(hardware.bandwidth, percent)


@pytest.mark.parametrize("machine", ALL_MACHINES)
@settings(max_examples=scaled(6, 400))
@given(CEILINGS, CONFIGS, st.lists(EVENTS, min_size=10, max_size=20))
def test_layouts_are_accepted_exclusive_within_ceilings_and_stable(machine, ceiling, config, events):
    world = World(machine, under(ceiling, config))
    node, hardware = world.node, world.node.layout.policy.hardware
    confined = set()

    def after_each_write():
        assert_exclusive_ways_are_nobody_elses(node)
        assert_never_more(ceiling, node, hardware, confined)

    world.audit = after_each_write
    for name, *arguments in events:
        world.play([(name, under(ceiling, *arguments)) if name == "configure" else (name, *arguments)])
        assert node.counters["errors"] == 0, "the simulator refused a write"
        assert_within(ceiling, node, hardware)
        confined = node.pods.keys() & set("ace")
    world.finish()
    world.assert_converged()
    world.assert_stable()
