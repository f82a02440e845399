"""Run-time caps lower the bandwidth of a class's groups, and do nothing else."""

import pytest

from cachelet.planner.layout import Cap
from tests.support.node import pod
from tests.support.planning import PlannedNode

CONFIG = "classes: {batch: {cache: 0-30%, bandwidth: 50%}, gold: {cache: 30-100%}}"


@pytest.mark.parametrize(
    ("caps", "bandwidth"),
    [
        ([{0: 20, 1: 20}], "MB=20"),
        ([{1: 20}], "MB:0=50;1=20"),
        ([{0: 80, 1: 20}], "MB:0=50;1=20"),
        ([{0: 0, 1: 25}], "MB:0=10;1=30"),
        ([{7: 20}], "MB=50"),
        ([{0: 20, 1: 40}, {0: 40, 1: 30}], "MB:0=20;1=30"),
    ],
)
def test_a_cap_lowers_its_domains_to_a_value_that_the_kernel_accepts_until_it_is_lifted(caps, bandwidth):
    node = PlannedNode("skx", CONFIG).run(pod("a", class_="batch"))
    node.replan(caps=tuple(Cap("batch", values) for values in caps))
    assert (node.gets("a"), node.outcome("a")) == (f"L3=f {bandwidth}", "Applied")
    node.replan(caps=())
    assert node.gets("a") == "L3=f MB=50"


def test_a_cap_reaches_the_pods_of_its_class_that_have_an_override_and_no_other_group():
    node = PlannedNode("skx", CONFIG)
    node.run(
        pod("own", class_="batch", cache="2ways"), pod("gold", class_="gold"), pod("other", cache="3ways"), pod("none")
    )
    node.run(pod("like-gold", class_="batch", cache="30-100%", bandwidth="100%"))
    node.replan(caps=(Cap("batch", {0: 20, 1: 20}),))
    assert [node.gets(uid).split()[1] for uid in ("own", "gold", "other", "none")] == ["MB=20", *["MB=100"] * 3]
    assert node.values("cachelet-class-batch") == "L3=f MB=20"


def test_a_pod_that_asks_for_the_capped_value_does_not_join_the_capped_group():
    node = PlannedNode("skx", CONFIG)
    node.replan(caps=(Cap("batch", {0: 20, 1: 20}),))
    node.run(pod("a", cache="0-30%", bandwidth="20%"))
    assert node.group_of("a") == "cachelet-shared-1"


def test_a_cap_does_not_keep_an_equal_pod_out_of_a_group_that_was_found():
    node = PlannedNode("skx", CONFIG).run(pod("a", class_="batch", cache="2ways"))
    node.restart(pod("a", cache="oops", qos="BestEffort"))
    node.configure(f"{{{CONFIG}, qos: {{BE: batch}}}}")
    node.replan(caps=(Cap("batch", {0: 20, 1: 20}),))
    assert node.gets("a") == "L3=3 MB=20"
    node.run(pod("b", class_="batch", cache="2ways"))
    assert node.group_of("b") == node.group_of("a")


def test_a_node_without_bandwidth_allocation_ignores_caps():
    node = PlannedNode("hsw", CONFIG)
    before = node.tree
    node.replan(caps=(Cap("batch", {0: 20}),))
    assert node.tree == before
