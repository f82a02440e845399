"""The guard between a layout and the traffic, one period at a time. Traffic is in GB/s, of a capacity of 100."""

import pytest

from cachelet.guard.readings import Traffic
from cachelet.guard.regulator import Regulator
from cachelet.guard.values import Quality
from cachelet.planner.layout import Cap
from cachelet.status.guard import describe_guard
from tests.support.node import pod
from tests.support.planning import PlannedNode

CLASSES = "classes: {batch: {cache: 50%}, gold: {cache: 100%}}\n"
BATCH, GOLD = "cachelet-class-batch", "cachelet-class-gold"


def config(more=""):
    return f"{CLASSES}guard: {{capacity: 100GB/s, throttle: [{{class: batch, floor: 20%}}], {more}}}\n"


class GuardedNode(PlannedNode):
    def __init__(self, text, profile="skx"):
        super().__init__(profile, text)
        self.regulator = Regulator()

    def period(self, rates, quality=Quality.COMPLETE, sockets=None):
        by_domain = {group: {0: rate * 1e9} for group, rate in rates.items()}
        sockets = {0: (0,), 1: (1,)} if sockets is None else sockets
        traffic = Traffic(sockets, by_domain, dict.fromkeys(sockets, quality))
        caps, status = self.regulator.step(self.policy.config.guard, self.layout, traffic, {})
        self.replan(caps=caps)
        return status

    def bandwidth(self, group=BATCH):
        return list(self.tree[group].schemata["MB"].values())


def test_another_tools_traffic_counts_and_is_named():
    node = GuardedNode(config())
    status = node.period({"theirs": 78, BATCH: 10})
    assert node.bandwidth() == [20, 100]
    assert "used by theirs" in describe_guard(status)[0]


def test_a_cap_is_told_as_a_rate_where_the_kernel_counts_in_eighths():
    node = GuardedNode(config().replace("20%", "6GB/s"), "amd")
    status = node.period({"theirs": 90, BATCH: 10})
    assert node.bandwidth()[0] == 48
    assert "throttling batch to 6GB/s" in describe_guard(status)[0]


@pytest.mark.parametrize("lost", [{"quality": Quality.PARTIAL}, {"sockets": {}}])
def test_without_a_reading_the_caps_and_the_episode_last_and_it_says_so(lost):
    node = GuardedNode(config())
    node.period({"": 90, BATCH: 30})
    statuses = [node.period({}, **lost) for _ in range(6)]
    assert node.bandwidth() == [20, 100]
    assert all(status.episode for status in statuses)
    assert (statuses[0].phase, statuses[-1].phase) == ("Throttling", "Holding")
    assert "holding still" in describe_guard(statuses[-1])[0]


def test_a_gap_in_a_protected_classes_traffic_lifts_the_caps_only_after_half_a_minute():
    node = GuardedNode(config("protect: [gold]"))
    node.period({GOLD: 1, "": 90, BATCH: 30})
    for periods, bandwidth in ((25, [20, 100]), (10, [100, 100])):
        for _ in range(periods):
            node.period({"": 90, BATCH: 6})
        assert node.bandwidth() == bandwidth


def test_a_start_during_such_a_gap_lifts_nothing():
    node = GuardedNode(config("protect: [gold]"))
    node.replan(caps=(Cap("batch", {0: 20}),))
    node.restart(caps=())
    node.period({"": 90, BATCH: 6})
    assert node.bandwidth() == [20, 100]


def test_a_protected_pod_counts_in_a_group_of_its_own():
    node = GuardedNode(config("protect: [gold]")).run(pod("db", class_="gold", cache="2ways"))
    node.period({node.group_of("db"): 90, BATCH: 30})
    assert node.bandwidth() == [20, 100]


def test_a_container_of_the_class_is_throttled_and_the_rest_of_its_pod_is_not():
    node = GuardedNode(config()).run(pod("a", class_="gold", **{"class.job": "batch", "cache.job": "2ways"}))
    [part] = {placement.group for placement in node.layout.placements.values()} - {GOLD}
    node.period({GOLD: 90, part: 30})
    assert (node.bandwidth(part), node.bandwidth(GOLD)) == ([20, 100], [100, 100])


def test_pods_without_a_slot_wait_neither_out_of_the_guards_reach_nor_in_it():
    node = PlannedNode("skx", config(), slots=4)
    node.run(pod("web", cache="3ways"), pod("job", class_="batch", cache="2ways"))
    node.run(pod("late-job", class_="batch", cache="4ways"), pod("late-web", cache="2ways"))
    node.replan(caps=(Cap("batch", {0: 20, 1: 20}),))
    assert [node.gets(uid).split()[1] for uid in ("late-job", "web", "late-web")] == ["MB=20", "MB=100", "MB=100"]
