"""Honest numbers: what is published of the kernel's counters."""

import errno
import random
from dataclasses import replace

import pytest

from cachelet.monitor.usage_metrics import usage_metrics
from cachelet.sim.profiles import builtin_profiles
from tests.monitor.metered import OCCUPANCY, TRAFFIC, MeteredNode
from tests.monitor.scraping import by_series
from tests.support.node import pod

BATCH = "classes: {batch: {cache: 50%}}"
CORE = 4e9  # bytes that the simulator moves in a second of CPU time


def about(value):
    return pytest.approx(value, rel=0.01)


def scrape(node):
    return by_series(usage_metrics(node.status.node(), node.read()))


def bandwidth(node, name="default/a"):
    return node.usage()["pods"][name]["domains"]["0"].get("bytesPerSecond")


@pytest.mark.parametrize("text", ["Unavailable", "Unassigned", "Error", "", "-1", "1" * 5000, OSError(errno.ENODEV)])
def test_a_counter_that_is_no_number_is_absent(text):
    node = MeteredNode()
    node.run(pod("a"))
    node.stub_counters("a", 1536320, "llc_occupancy")
    node.stub_counters("a", text)
    series = scrape(node)
    assert series["pod_cache_occupancy_bytes 0 default a"] == 1536320
    assert "pod_memory_traffic_bytes_total 0 default a" not in series
    assert "pod_memory_traffic_bytes_total 1 default a" in series


@pytest.mark.parametrize(
    ("counts", "rates", "totals"),
    [
        ([5e9, 1e6, 2e6], [None, None, 1e6], [5e9, 0, 1e6]),
        ([1e6, 2**50, 2**50 + 1e6], [None, None, 1e6], [1e6, 0, 1e6]),
        ([1e6, "Unavailable", 9e6, 10e6], [None, None, None, 1e6], [1e6, None, 9e6, 10e6]),
        ([5e9, "Unavailable", 1e6, 2e6], [None, None, None, 1e6], [5e9, None, 0, 1e6]),
    ],
    ids=["reset", "wrap", "gap", "reset in a gap"],
)
def test_a_reset_or_a_gap_makes_no_spike(counts, rates, totals):
    def play(look):
        node = MeteredNode()
        node.run(pod("a"))
        for count in counts:
            node.stub_counters("a", count if isinstance(count, str) else int(count))
            node.work()
            yield look(node)

    assert list(play(bandwidth)) == rates
    assert list(play(lambda node: scrape(node).get("pod_memory_traffic_bytes_total 0 default a"))) == totals


def test_a_wrap_is_told_from_traffic_while_another_counter_stays_unavailable():
    node = MeteredNode()
    node.run(pod("a"))
    node.read()
    node.stub_counters("a", "Unavailable", "mbm_local_bytes")
    node.work(3600)
    node.read()
    node.stub_counters("a", 2**50)
    node.work()
    assert bandwidth(node) is None


def test_a_pod_keeps_its_count_across_a_move_and_a_container_restart():
    node = MeteredNode()
    node.run(pod("a"))
    node.work(a=1)
    assert node.read().pods["a"].values[TRAFFIC] == about(CORE)
    node.run(pod("a", cache="25%"))
    for tid in node.tids("a"):
        node.threads.exit(tid)
    node.cgroups.members["a"] = {node.threads.spawn()}
    node.run(node.pods["a"])
    node.work(a=1)
    assert node.group_of("a") != ""
    assert node.read().pods["a"].values[TRAFFIC] == about(2 * CORE)


def test_a_group_made_anew_and_a_name_taken_over_count_from_zero():
    node = MeteredNode("old-kernel")
    node.run(pod("a"))
    node.stub_counters("a", 1000)
    node.read()
    node.run(pod("a", cache="25%"))  # without rename, a move takes a new RMID
    node.stub_counters("a", 7_000_000_000)
    assert scrape(node)["pod_memory_traffic_bytes_total 0 default a"] == 0
    node.run(replace(pod("a"), uid="heir"))
    node.stub_counters("heir", 9_000_000_000)
    assert scrape(node)["pod_memory_traffic_bytes_total 0 default a"] == 0
    assert list(node.usage()["pods"]) == ["default/a", "default/a@a"]


def test_a_class_keeps_the_traffic_of_a_pod_that_left():
    node = MeteredNode("skx", BATCH)
    node.run(pod("a", class_="batch"), pod("b", class_="batch"), pod("elsewhere", class_="batch", cache="1ways"))
    node.read()
    node.work(a=2, b=1, elsewhere=1)
    assert node.read().classes["batch"].values[TRAFFIC] == about(4 * CORE)
    node.end("a", "elsewhere")
    node.work(b=1)
    reading = node.read()
    assert reading.groups["cachelet-class-batch"].values[TRAFFIC] == about(2 * CORE)  # the kernel's has fallen
    assert reading.classes["batch"].values[TRAFFIC] == about(5 * CORE)


def test_a_pod_does_not_bring_its_past_into_a_class():
    node = MeteredNode("skx", BATCH)
    node.run(pod("a"))
    node.read()
    node.work(100, a=1)
    node.read()
    node.run(pod("a", class_="batch"))
    node.work(a=1)
    reading = node.read()
    assert reading.classes["batch"].values[TRAFFIC] == about(CORE)
    assert reading.node.rises[TRAFFIC] == pytest.approx(CORE, rel=0.05)


@pytest.mark.parametrize("step", range(30))
def test_a_move_in_the_middle_of_a_reading_makes_no_spike(step):
    node = MeteredNode("skx", BATCH)
    before, after = (pod("a"), pod("a", class_="batch"))[:: 1 if step % 2 else -1]
    node.run(before)
    node.work(1000, a=1)
    node.read()
    moment = node.fs.reads + 1 + step // 2
    node.fs.before_read = lambda _: node.fs.reads == moment and node.run(after)
    for _ in range(4):
        node.work(a=1)
        reading = node.read()
    assert node.pods["a"] is after
    assert CORE < reading.node.values[TRAFFIC] < 4.2 * CORE
    assert reading.classes["batch"].values[TRAFFIC] < 4.2 * CORE


@pytest.mark.parametrize("profile", ["skx", "old-kernel", "amd-gaps"])
def test_whatever_happens_no_total_falls_or_outruns_the_work_done(profile):
    node, dice, totals = MeteredNode(profile, BATCH), random.Random(1), {}
    node.read()
    for _ in range(80):
        began, uid = node.now, dice.choice("abcd")
        if uid in node.pods and dice.random() < 0.3:
            node.end(uid)
        else:
            node.run(pod(uid, **dice.choice([{}, {"class_": "batch"}, {"class_": "batch", "cache": "25%"}])))
        node.kernel.ctr_flags = int(dice.random() < 0.1)
        node.work(**dict.fromkeys(node.pods, 1))
        reading = node.read()
        for name, use in (("node", reading.node), ("batch", reading.classes["batch"])):
            if TRAFFIC in use.values:
                total, since = totals.get(name, (0, began))
                assert 0 <= use.values[TRAFFIC] - total <= 4.1 * CORE * (node.now - since)
                totals[name] = use.values[TRAFFIC], node.now
    assert totals["node"][0] > totals["batch"][0] > 20 * CORE


def test_a_class_is_measured_without_monitoring_groups():
    node = MeteredNode("skx", f"{BATCH}\nmonitoring: none")
    node.run(pod("a", class_="batch"))
    node.read()
    node.work(a=1)
    usage = node.usage()
    assert usage["classes"]["batch"]["bytesPerSecond"] == about(CORE)
    assert "bytesPerSecond" not in usage["pods"]["default/a"]
    assert scrape(node)["pods_unmonitored"] == 0


def test_sub_numa_nodes_are_not_counted_twice():
    node = MeteredNode("snc")
    node.run(pod("a"))
    node.read()
    node.work(a=1)
    figures = node.usage()["pods"]["default/a"]
    assert (figures["bytesPerSecond"], list(figures["domains"])) == (about(CORE), ["0", "1"])


def test_a_rate_is_not_taken_for_a_counter():
    node = MeteredNode("mpam")
    node.run(pod("a"))
    for cores in (2, 1):
        node.work(a=cores)
        series = scrape(node)
        assert series["pod_memory_bandwidth_bytes_per_second 0 default a"] == about(cores * CORE)
        assert not [name for name in series if "traffic" in name]
    node.work(a=1)
    assert bandwidth(node) == about(CORE)


def test_a_pod_that_another_monitor_took_is_not_shown_as_idle():
    node = MeteredNode()
    node.run(pod("a"))
    node.kernel.mkdir("mon_groups/cadvisor")
    node.kernel.write("mon_groups/cadvisor/tasks", ",".join(map(str, node.tids("a"))))
    node.wait()
    series = scrape(node)
    assert "pod_cache_occupancy_bytes 0 default a" not in series
    assert series["pods_unmonitored"] == 1
    node.work(a=1)
    usage = node.usage()
    assert "cadvisor" in usage["pods"]["default/a"]["unmonitored"]
    assert usage["node"]["bytesPerSecond"] == pytest.approx(CORE, rel=0.1)


@pytest.mark.parametrize(
    ("profile", "config", "asked", "granted"),
    [
        ("skx", "", "25%", {"ratio": 0.3}),
        ("skx", "bandwidthCapacity: 20GB/s", "25%", {"ratio": 0.3}),
        ("skx", "bandwidthCapacity: 20GB/s", "4GB/s", {"ratio": 0.2, "bytes_per_second": 4e9}),
        ("amd", "", "4GB/s", {"bytes_per_second": 4e9}),
        ("skx:mba_MBps", "", "500MiB/s", {"bytes_per_second": 500 << 20}),
        ("amd", "", "100%", {}),
    ],
)
def test_granted_bandwidth_is_in_bytes_only_where_bytes_are_known(profile, config, asked, granted):
    node, prefix, labels = MeteredNode(profile, config), "pod_bandwidth_granted_", " 0 default a"
    node.run(pod("a", bandwidth=asked))
    series = {name: value for name, value in scrape(node).items() if name.startswith(prefix) and name.endswith(labels)}
    assert series == {prefix + unit + labels: value for unit, value in granted.items()}


@pytest.mark.parametrize("profile", ["amd", "amd:cdp"])
def test_granted_cache_is_the_size_of_the_ways(profile):
    node = MeteredNode(profile)
    node.run(pod("a", cache="25%"))
    assert scrape(node)["pod_cache_granted_bytes 3 default a"] == 4 << 20


@pytest.mark.parametrize(("name", "profile"), builtin_profiles().items())
def test_every_machine_shows_what_it_can_measure(name, profile):
    node = MeteredNode(name, BATCH)
    node.run(pod("a", class_="batch"))
    node.read()
    node.work(a=1)
    usage = node.usage()
    assert (usage["pods"]["default/a"].get("occupancyBytes", 0) > 0) == bool(profile.monitoring)
    assert bool(usage["problems"]) == bool(scrape(node)["pods_unmonitored"]) == (not profile.monitoring)


def test_nothing_is_remembered_of_a_pod_that_left():
    node = MeteredNode()
    node.run(pod("a", cache="25%"))
    assert OCCUPANCY in node.read().pods["a"].values
    node.end("a")
    assert not [name for name in scrape(node) if name.startswith("pod_")]
    assert (node.reader._meters, list(node.reader._groups)) == ({}, ["/"])
