"""Container keys of a pod that is past a limit, or on a node that has no slot for them."""

import json
from dataclasses import replace

import pytest

from cachelet.policy import limits
from tests.control.test_containers import NodeWithContainers
from tests.support.node import SimulatedNode, pod

PER_DOMAIN = json.dumps({"llc": {"schemataPerCache": [{"cacheID": n, "range": [0, 50]} for n in range(64)]}})


def different_sizes(count):
    return {f"cache.c{number}": f"{number + 1}00Ki" for number in range(count)}


@pytest.mark.parametrize(
    ("keys", "limit"),
    [
        (different_sizes(17), "limit of 16 different"),
        ({**different_sizes(4), "koordinator": PER_DOMAIN}, "limit of 8 KiB"),
    ],
    ids=["many requests", "a large annotation that each inherits"],
)
def test_container_keys_do_not_multiply_what_a_pod_costs(keys, limit):
    node = SimulatedNode()
    node.run(pod("web", **keys))
    assert (node.outcome("web"), node.groups()) == ("Rejected InvalidAnnotation", [])
    assert limit in node.message("web")


@pytest.mark.parametrize(
    "keys",
    [different_sizes(16), {f"cache.c{number}": "1way" for number in range(300)} | {"koordinator": PER_DOMAIN}],
    ids=["16 requests", "containers that ask alike"],
)
def test_what_is_within_the_limits_is_let_in(keys):
    node = SimulatedNode()
    node.run(pod("web", **keys))
    assert not node.outcome("web").startswith("Rejected")


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("excess", [{"x": "5" * 40_000}, different_sizes(17)], ids=["size", "requests"])
def test_an_edit_past_a_limit_leaves_every_container_where_it_is(excess, restart):
    keys = {"bandwidth.envoy": "10%", "cache.db": "2ways", "exclusive.db": "true"}
    node = NodeWithContainers().create(keys, ("app", "envoy", "db"))
    before = node.groups_of("app", "envoy", "db")
    node.run(limits.enforce(replace(node.pods["web"], annotations=pod("web", **keys, **excess).annotations)))
    if restart:
        node.restart()
    assert (node.groups_of("app", "envoy", "db"), node.outcome("web").split()[0]) == (before, "Rejected")
    node.exit("db")
    node.change("db", finished=True)
    assert node.own_groups() == [before[1]]
    node.run(replace(node.pods["web"], annotations=pod("web", **keys).annotations, over_limit=""))
    assert (node.groups_of("app", "envoy"), node.outcome("web")) == (before[:2], "Applied")


def full_node(profile, config="", free=1):
    node = NodeWithContainers(profile, config)
    for number in range(node.layout.free_slots - free):
        node.kernel.mkdir(f"other-{number}")
    node.wait(1)
    return node


@pytest.mark.parametrize("profile", ["skx", "amd"])
def test_a_container_that_asks_for_less_than_its_pod_and_finds_no_slot_stays_with_its_pod(profile):
    node = full_node(profile).create({"bandwidth": "40%", "bandwidth.envoy": "20%"})
    own = node.group_of("web/app")
    for _ in ("as planned", "after a restart"):
        assert (node.groups_of("app", "envoy"), node.outcome("web")) == ([own, own], "Degraded NoFreeSlot")
        assert f"it waits in the group {own}" in node.message("web")
        node.restart()


def test_a_container_that_finds_no_slot_does_not_wait_in_its_pods_exclusive_ways():
    node = full_node("skx").create({"cache": "4ways", "exclusive": "true", "exclusive.envoy": "false"})
    assert node.group_of("web/app") == "cachelet-exclusive-web" != node.group_of("web/envoy")


def test_a_container_of_a_running_pod_waits_in_a_tighter_group_also_without_monitoring():
    node = full_node("skx", "monitoring: none", free=0).create({})
    node.edit({"cache.envoy": "3ways"})
    assert node.groups_of("app", "envoy") == ["", "cachelet-class-batch"]
