"""One request on one machine: the values that it gets, and what the pod is told."""

import json

import pytest

from tests.support.node import pod
from tests.support.planning import PlannedNode


def koordinator(llc=None, mb=None):
    parts = {"llc": llc and {"schemata": {"range": llc}}, "mb": mb and {"schemata": {"percent": mb}}}
    return {"koordinator": json.dumps({key: value for key, value in parts.items() if value})}


@pytest.mark.parametrize(
    ("machine", "asks", "gets"),
    [
        ("skx", koordinator([0, 30]), "L3=f MB=100"),
        ("skx", koordinator([10, 50], 85), "L3=3c MB=90"),
        ("skx", koordinator([20, 80], 5), "L3=1f8 MB=10"),
        ("skx", koordinator([1, 5]), "L3=1 MB=100"),
        ("skx", koordinator([95, 100]), "L3=400 MB=100"),
        ("amd", koordinator([0, 30], 30), "L3=1f MB=48"),
        ("amd", koordinator([0, 30], 100), "L3=1f MB=2048"),
        ("skx", {"cache": "25%"}, "L3=7 MB=100"),
        ("skx", {"cache": "8Mi"}, "L3=3f MB=100"),
        ("skx", {"cache": "16Mi"}, "L3=7ff MB=100"),
        ("skx", {"cache": "3ways", "bandwidth": "25%"}, "L3=7 MB=30"),
        ("skx", {"cache": "0x3c"}, "L3=3c MB=100"),
        ("amd", {"cache": "0x505"}, "L3=505 MB=2048"),
        ("amd", {"bandwidth": "4GB/s"}, "L3=ffff MB=32"),
        ("amd", {"bandwidth": "1MB/s"}, "L3=ffff MB=1"),
        ("amd", {"bandwidth": "900GB/s"}, "L3=ffff MB=2048"),
        ("skx:mba_MBps", {"bandwidth": "4GB/s"}, "L3=7ff MB=3814"),
        ("skx:mba_MBps", {"bandwidth": "500MiB/s"}, "L3=7ff MB=500"),
        ("skx:cdp", {"cache": "25%"}, "L3CODE=7 L3DATA=7 MB=100"),
        ("spr", {"cache": "20%"}, "L2=ffff L3=7 MB=100"),
    ],
)
def test_a_request_is_rounded_to_the_hardware(machine, asks, gets):
    node = PlannedNode(machine)
    node.run(pod("a", **asks))
    assert (node.gets("a"), node.outcome("a")) == (gets, "Applied")


@pytest.mark.parametrize(
    ("machine", "asks", "gets", "reason", "says"),
    [
        ("skx-stock", koordinator([0, 30], 30), "MB=30", "UnsupportedResource", "rdt=l3cat"),
        ("skx", {"cache": "64Mi"}, "L3=7ff MB=100", "TooLarge", "64Mi is more than this node's 16Mi per L3 domain"),
        ("skx", {"cache": "12ways"}, "L3=7ff MB=100", "TooLarge", "11ways"),
        ("skx", {"cache": "0xff00"}, "L3=700 MB=100", "TooLarge", "beyond this node's 11"),
        ("skx", {"cache": "0x1d"}, "L3=1c MB=100", "UnsupportedMask", "gaps"),
        ("skx", {"cache": "25%", "bandwidth": "4GB/s"}, "L3=7 MB=100", "UnconvertibleUnit", "bandwidthCapacity"),
        ("skx:mba_MBps", {"bandwidth": "30%"}, "L3=7ff MB=4294967295", "UnconvertibleUnit", "bandwidthCapacity"),
        ("skx", {"cache": "25%", "bandwith": "30%"}, "L3=7 MB=100", "UnknownField", "'cachelet.io/bandwidth'?"),
        (
            "skx",
            {"koordinator": '{"mb": {"schemataPerCache": [{"cacheID": 7, "percent": 20}, {"percent": 40}]}}'},
            "L3=7ff MB:0=40;1=100",
            "UnknownDomain",
            "no MB domain 7",
        ),
    ],
)
def test_what_a_node_cannot_do_is_reported_and_the_rest_applied(machine, asks, gets, reason, says):
    node = PlannedNode(machine)
    node.run(pod("a", **asks))
    assert (node.gets("a"), node.outcome("a")) == (gets, f"Degraded {reason}")
    assert says in node.message("a")


@pytest.mark.parametrize(
    ("machine", "bandwidth", "value"),
    [("skx", "10GB/s", 30), ("amd", "30%", 96), ("skx:mba_MBps", "30%", 11444)],
)
def test_capacity_converts_between_percent_and_bytes(machine, bandwidth, value):
    node = PlannedNode(machine, "bandwidthCapacity: 40GB/s")
    node.run(pod("a", bandwidth=bandwidth))
    assert node.gets("a").endswith(f"MB={value}")


def test_a_request_with_nothing_usable_takes_no_slot():
    node = PlannedNode("skx-stock")
    node.run(pod("a", cache="25%"))
    assert (node.groups(), node.outcome("a")) == ([], "Degraded UnsupportedResource")


def test_an_unusable_override_leaves_the_value_of_the_class():
    node = PlannedNode("skx", "classes: {batch: {bandwidth: 30%}}")
    node.run(pod("a", class_="batch", bandwidth="4GB/s"))
    assert (node.group_of("a"), node.outcome("a")) == ("cachelet-class-batch", "Degraded UnconvertibleUnit")


def test_domains_with_gaps_get_exactly_their_own_values():
    node = PlannedNode("amd-gaps")
    node.run(pod("a", **koordinator([0, 30])))
    assert node.tree[node.group_of("a")].schemata["L3"] == dict.fromkeys([*range(8), *range(16, 24)], 0x1F)


@pytest.mark.parametrize(("cache", "mask"), [("1way", 0x3), ("0x10", 0x18), ("1-2%", 0x3)])
def test_a_mask_is_widened_to_min_cbm_bits(cache, mask):
    node = PlannedNode("hsw")
    node.run(pod("a", cache=cache))
    assert set(node.tree[node.group_of("a")].schemata["L3"].values()) == {mask}


def test_a_class_sets_domains_cdp_halves_and_l2():
    node = PlannedNode("spr:cdp", 'classes: {tuned: {cache: {all: 50%, "1": "0xff0"}, code: 25%, l2: 50%}}')
    assert node.values("cachelet-class-tuned") == "L2=ff L3CODE=f L3DATA:0=ff;1=ff0 MB=100"
