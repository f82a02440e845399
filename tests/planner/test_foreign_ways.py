"""Whatever ways another tool takes, and whenever it does, no mask of ours has one."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from cachelet.policy.node import Policy
from cachelet.resctrl.hardware import GroupMode
from tests.planner.test_properties import EVENTS
from tests.support import oracles
from tests.support.planning import PlannedNode, exclusive
from tests.support.soak import scaled
from tests.support.workloads import CONFIGS, MACHINES

# Each is the first way and the number of ways that are held on a domain. Domains take them in turn.
REGIONS = st.lists(st.tuples(st.integers(0, 15), st.integers(0, 4)), min_size=1, max_size=3)
HISTORIES = st.lists(EVENTS | st.tuples(st.just("hold"), REGIONS), min_size=8, max_size=20)


def hold(node, regions):
    """The kernel lets a tool take ways only once the default group has left them, which `unrestricted` stands for."""
    caches = []
    for cache in node.hardware.caches:
        spans = {domain: regions[index % len(regions)] for index, domain in enumerate(cache.domains)}
        held = {d: ((1 << count) - 1) << start % (cache.ways - count + 1) for d, (start, count) in spans.items()}
        caches.append(replace(cache, foreign={domain: mask for domain, mask in held.items() if mask}))
    node.hardware = replace(node.hardware, caches=tuple(caches), modes={"rt": GroupMode.EXCLUSIVE})
    node.policy, node.unrestricted = Policy(node.policy.config, node.hardware), node.hardware.unrestricted()
    node.tree[""].schemata = node.unrestricted
    node.replan(default_backup=node.unrestricted)


@settings(max_examples=scaled(60, 2000))
@given(MACHINES, CONFIGS, REGIONS, HISTORIES)
def test_no_mask_overlaps_them_and_exclusive_ways_stay_exclusive(machine, config, regions, events):
    node = PlannedNode(machine, config)
    for name, *arguments in [("hold", regions), *events]:
        if name == "hold":
            hold(node, *arguments)
        elif name != "end" or arguments[0] in node.pods:
            getattr(node, name)(*arguments)
        for cache in node.hardware.caches:
            for group in node.tree.values():
                assert not any(group.schemata[cache.name][domain] & mask for domain, mask in cache.foreign.items())
        assert not oracles.exclusive_overlaps(node.tree, node.tree)


def test_a_pinned_pod_needs_free_ways_only_on_its_own_domain():
    node = PlannedNode("skx", "exclusive: {max: 4ways}")
    hold(node, [(0, 7), (0, 1)])
    node.exclusive_domains = {"short": [0], "db": [1]}
    node.run(exclusive("short", 3), exclusive("db", 3))
    assert (node.outcome("short"), node.gets("db")) == ("Degraded NoFreeWays", "L3:0=780;1=e MB=100")
    node.restart()
    assert node.gets("db") == "L3:0=780;1=e MB=100"
