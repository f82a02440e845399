"""A sum or a verdict that lacks a part, and a counter whose meaning only its values tell."""

import re
from itertools import count

import pytest
from msgspec import UNSET
from rich.console import Console

from cachelet.cli.top_view import View, draw_usage
from cachelet.guard.readings import TrafficReader
from cachelet.monitor.usage import describe_usage
from cachelet.resctrl.hardware import discover
from cachelet.tools.doctor import counters as doctor
from cachelet.tools.neighbours import find_neighbours
from tests.monitor.metered import MeteredNode
from tests.monitor.test_numbers import CORE, about, scrape
from tests.sim.test_mbm_assign import variant
from tests.support.node import pod

BATCH = "classes: {batch: {bandwidth: 250MB/s}}"
GROUP = "cachelet-class-batch"


def unassign(node, path, domain="*"):
    """The agent's loop does not run afterwards, so it stays that way."""
    node.kernel.write(f"{path}/mbm_L3_assignments", f"mbm_total_bytes:{domain}=_\n")


def limited(profile="amd-abmc"):
    node = MeteredNode(profile, BATCH)
    node.run(pod("a", class_="batch"), pod("b", class_="batch"))
    return node


def usage_after(node, **cores):
    node.read()
    node.work(**cores)
    return node.usage()


def holding(node, checks=4, **cores):
    for _ in range(checks):
        node.work(5, **cores)
        node.check_limits()
    return node.status.node().pods["default/a"].limit_holding


@pytest.mark.parametrize("lacking", [GROUP, f"{GROUP}/mon_groups/cachelet-a"])
def test_the_sums_above_a_group_without_a_counter_are_left_out_and_say_so(lacking):
    node = limited()
    assert "incomplete" not in usage_after(node, a=1)["classes"]["batch"]
    unassign(node, lacking)
    usage = usage_after(node, a=1)
    for figures in (usage["classes"]["batch"], usage["groups"][GROUP], usage["node"]):
        assert ("bytesPerSecond" in figures, figures["incomplete"]) == (False, ["bytesPerSecond"])
        assert figures["occupancyBytes"] > 0
    assert [GROUP in problem for problem in usage["problems"]] == [True]
    assert not [name for name in scrape(node) if name.startswith(("class_memory_traffic", "node_memory_traffic"))]


@pytest.mark.parametrize("text", ["Unassigned", "Error"])
def test_a_pods_sum_without_one_domain_is_marked_and_never_0(text):
    node = MeteredNode("amd")
    node.run(pod("a"))
    node.stub_counters("a", text)
    figures = usage_after(node, a=1)["pods"]["default/a"]
    assert ("bytesPerSecond" in figures, figures["incomplete"]) == (False, ["bytesPerSecond"])


def test_a_neighbour_whose_busy_domain_cannot_be_read_is_not_cleared():
    node = MeteredNode("amd")
    node.run(pod("a"), pod("victim"))
    node.stub_counters("a", "Error")
    node.read()
    node.now += 1
    usage = describe_usage(node.status.node(), node.read())
    usage.pods["default/victim"].domains.clear()  # Every domain is then looked at.
    assert [each.bytes_per_second for each in find_neighbours(usage, "default/victim").neighbours] == [UNSET]


def test_top_shows_a_sum_without_one_domain_as_a_lower_bound():
    node = MeteredNode("amd")
    node.run(pod("a"))
    node.fs.texts["mon_groups/cachelet-a/mon_data/mon_L3_03/mbm_total_bytes"] = "Error"
    node.read()
    node.work(a=1)
    console = Console(record=True, width=100)
    draw_usage(console, describe_usage(node.status.node(), node.read()), View())
    text = console.export_text()
    assert re.search(r"(?s)In use +>4.*default/a +>4.*>: at least", text), text


def test_a_domain_where_a_pod_never_ran_is_not_a_missing_part():
    node = MeteredNode("amd-gaps")
    node.run(pod("a"))
    node.work(a=1)
    figures = usage_after(node, a=1)["pods"]["default/a"]
    assert (figures["bytesPerSecond"], "incomplete" in figures) == (about(CORE), False)


def test_a_class_with_an_unmonitored_pod_elsewhere_is_whole_only_if_it_has_that_group_to_itself():
    node = MeteredNode("skx", "classes: {batch: {cache: 50%}}\nmonitoring: none")
    node.run(pod("a", class_="batch", cache="1ways"))
    assert usage_after(node, a=1)["classes"]["batch"]["bytesPerSecond"] == about(CORE)
    node.run(pod("stranger", cache="1ways"))
    assert node.group_of("stranger") == node.group_of("a")
    figures = usage_after(node, a=1)["classes"]["batch"]
    assert ("bytesPerSecond" in figures, "bytesPerSecond" in figures["incomplete"]) == (False, True)


@pytest.mark.parametrize("domain", ["*", "0"])
@pytest.mark.parametrize("lacking", [GROUP, f"{GROUP}/mon_groups/cachelet-a"])
def test_a_limit_is_not_said_to_hold_while_some_traffic_is_not_counted(lacking, domain):
    node = limited()
    assert holding(node, a=1) is True
    unassign(node, lacking, domain)
    assert holding(node, checks=1, a=1) is UNSET
    assert holding(node, a=1) is UNSET


def test_the_part_that_is_counted_can_show_that_a_limit_does_not_hold():
    node = limited()
    unassign(node, f"{GROUP}/mon_groups/cachelet-b")
    for number in range(4):
        node.stub_counters("a", number * 10**10, whole_group=True)
        verdict = holding(node, checks=1)
    assert verdict is False


def test_a_limit_is_not_said_to_hold_while_one_domain_cannot_be_read():
    node = limited("amd")
    node.stub_counters("a", "Error", whole_group=True)
    assert holding(node, a=1) is UNSET


def test_the_guard_distrusts_a_control_group_whose_children_hide_that_it_has_no_counter():
    node = limited()
    unassign(node, GROUP, "2")
    reader = TrafficReader(node.kernel, count().__next__)
    reader.read()
    assert [each.value for each in reader.read().quality.values()] == ["Complete", "Complete", "Partial", "Complete"]


def test_a_value_at_the_memory_that_stands_still_is_no_traffic():
    node = MeteredNode("mpam")
    node.run(pod("a"))
    for group in ("", "mon_groups/cachelet-a/"):
        for domain in (0, 1):
            node.fs.texts[f"{group}mon_data/mon_MB_0{domain}/mbm_total_bytes"] = 9 * 10**11
    usage = usage_after(node)
    assert (usage["node"]["bytesPerSecond"], usage["pods"]["default/a"]["bytesPerSecond"]) == (0, 0)


@pytest.mark.parametrize("running_totals", [False, True])
def test_top_and_the_guard_read_a_rate_and_a_running_total_alike(running_totals):
    node = MeteredNode(variant("mpam", running_totals=running_totals))
    node.run(pod("a"))
    node.work(a=1)
    reader = TrafficReader(node.kernel, lambda: node.now)
    reader.read()
    assert usage_after(node, a=1)["pods"]["default/a"]["bytesPerSecond"] == about(CORE)
    assert reader.read().rates[""][0] == pytest.approx(CORE, rel=0.05)


def findings(node):
    return [(each.level.name, each.message) for each in doctor.check(node.kernel, discover(node.kernel), node.tree())]


def test_doctor_names_how_a_node_counts():
    assert findings(MeteredNode("amd")) == []
    assert findings(MeteredNode("mpam")) == [
        ("OK", "this is MPAM, where each control group can monitor 3 of its pods"),
        ("OK", "the values in mon_MB_* are rates in MB/s"),
    ]
    node = limited()
    assert findings(node) == [
        ("OK", "24 of 32 assignable counters are free; pods with a bandwidth limit get them first")
    ]
    unassign(node, "")
    assert findings(node) == [
        ("WARNING", "25 of 32 assignable counters are free, and no sum includes the traffic of /")
    ]
