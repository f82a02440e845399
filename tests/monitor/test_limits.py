"""A bandwidth limit that is set, and does not hold."""

import pytest

from cachelet.monitor import limits
from tests.monitor.metered import MeteredNode
from tests.support.node import pod

GB = 10**9


class Capped(MeteredNode):
    """The pod `a` has a cap of 10GB/s, and its counter rises as a test says."""

    def __init__(self, profile="amd", config=""):
        super().__init__(profile, config)
        self.run(pod("a", bandwidth="10GB/s"))
        self._count, self._per_group = 0, not config
        self.moves(0)

    def moves(self, *rates):
        """One check for each rate, in GB/s. Returns the breaches, or None while there is no verdict."""
        for rate in rates:
            self.work(seconds := self.limits.interval)
            self._count += round((rate or 0) * GB * seconds)
            self.stub_counters("a", "Unavailable" if rate is None else self._count, whole_group=self._per_group)
            self.check_limits()
        return [verdict.problem for verdict in self.verdicts if verdict.problem] if self.verdicts else None


@pytest.mark.parametrize(
    ("profile", "config", "hint"),
    [("amd", "", "firmware"), ("skx:mba_MBps", "", "local"), ("skx", "bandwidthCapacity: 20GB/s", "bandwidthCapacity")],
)
def test_a_cap_of_10_and_a_counter_rising_by_40(profile, config, hint):
    node = Capped(profile, config)
    (breach,) = node.moves(40, 40, 40, 40)
    assert breach.startswith("default/a: the bandwidth limit is not holding: 40GB/s in domain 0, against a limit of 10")
    assert hint in breach
    status = node.status.node()
    assert (status.problems, status.pods["default/a"].problems) == ((breach,), (breach,))
    assert status.pods["default/a"].limit_holding is False
    assert node.usage()["problems"] == [breach]
    assert node.warnings == [("a", breach)]


@pytest.mark.parametrize("rates", [(10, 10, 10), (12, 12, 12), (5, 5, 5, 40, 40, 5, 40, 40)])
def test_a_little_above_or_a_burst_is_no_breach(rates):
    node = Capped()
    assert (node.moves(*rates), node.warnings) == ([], [])


def test_each_episode_warns_once():
    node = Capped()
    assert node.moves(40, 40, 40, 5, 40, 40, 40)
    assert node.moves(5, 5, 5) == []
    assert node.moves(40, 40, 40)
    assert len(node.warnings) == 2


def test_a_counter_that_cannot_be_read_gives_no_verdict():
    node = Capped()
    for domain in "123":
        node.fs.texts[f"cachelet-pod-a/mon_data/mon_L3_0{domain}/mbm_total_bytes"] = "Unavailable"
    assert node.moves(40, 40, 40)
    assert node.moves(None, None, None) is None


def test_a_new_limit_is_judged_afresh():
    node = Capped()
    assert node.moves(40, 40, 40)
    node.run(pod("a", bandwidth="50GB/s"))
    assert node.moves(40) is None
    assert node.moves(40, 40, 40) == []


def test_where_each_core_is_throttled_pods_are_judged_one_by_one():
    node = Capped("skx", "bandwidthCapacity: 20GB/s")
    node.run(pod("b", bandwidth="10GB/s"))
    assert node.group_of("a") == node.group_of("b")
    node.moves(40, 40, 40, 40)
    assert {verdict.pods: bool(verdict.problem) for verdict in node.verdicts} == {("a",): True, ("b",): False}


def test_a_limit_that_meters_a_class_is_told_to_all_its_pods():
    node = MeteredNode("amd", "namespaces: [{match: [ci], ceiling: {bandwidth: 10GB/s}}]")
    node.run(pod("a", "ci"), pod("b", "ci"))
    for count in range(4):
        node.stub_counters("a", count * 40 * GB, whole_group=True)
        node.work()
        node.check_limits()
    assert sorted(uid for uid, _ in node.warnings) == ["a", "b"]
    assert node.warnings[0][1].startswith(f"the group {node.group_of('a')}: ")


@pytest.mark.parametrize("config", ["", "bandwidthCapacity: 20GB/s"])
def test_without_a_limit_in_bytes_nothing_is_read(config):
    node = MeteredNode("skx", config)
    node.run(pod("a", bandwidth="30%"), pod("b"))
    node.check_limits()
    assert node.fs.reads == 0


def test_many_limits_are_checked_less_often_until_one_is_in_doubt():
    node = Capped("skx", "bandwidthCapacity: 20GB/s")
    assert node.limits.interval == limits.INTERVAL
    node.run(*(pod(f"p{number}", bandwidth="10GB/s") for number in range(49)), threads=1)
    node.moves(5)
    assert node.limits.interval == 25
    node.moves(40)
    assert node.limits.interval == limits.INTERVAL
    assert node.moves(40, 40)
    assert node.limits.interval == 25
