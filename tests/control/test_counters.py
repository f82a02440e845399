"""Assignable counters and MPAM's PMGs. `amd-abmc` has 32 counters, of which the default group keeps two."""

import errno

import pytest

from cachelet.guard.readings import TrafficReader
from cachelet.tools.verify import scratch
from tests.monitor.metered import MeteredNode
from tests.sim.test_mbm_assign import variant
from tests.support.node import SimulatedNode, pod

BATCH = "classes: {batch: {bandwidth: 250MB/s}}"
GUARDED = "classes: {batch: {cache: 50%}}\nguard: {capacity: 100GB/s, throttle: [{class: batch}]}"
FILE = "mbm_L3_assignments"


def crowded(config=BATCH, others=40, profile="amd-abmc"):
    node = MeteredNode(profile, config)
    node.run(*(pod(f"p{number}") for number in range(others)))
    return node


def counted(node, event="mbm_total_bytes"):
    """The pods whose own counter the kernel gives."""
    places = {uid: node.membership(node.tids(uid)[0]) for uid in node.pods}
    paths = {
        uid: f"{group}/mon_groups/{name}/mon_data/mon_L3_03/{event}" for uid, (group, name) in places.items() if name
    }
    return {uid for uid, path in paths.items() if node.kernel.read(path) != "Unassigned\n"}


def told(node):
    return {each.uid: each.unmonitored for each in node.status.node().pods.values() if each.unmonitored}


def free(node):
    return int(node.kernel.read("info/L3_MON/available_mbm_cntrs").split(";")[0].partition("=")[2])


@pytest.mark.parametrize("on_mkdir", [True, False])
@pytest.mark.parametrize("others", [14, 40])
@pytest.mark.parametrize("asks", [{"class_": "batch"}, {"bandwidth": "1GB/s"}])
def test_a_limited_pod_is_counted_however_late_it_comes_and_the_others_are_told(asks, others, on_mkdir):
    node = crowded(others=others, profile=variant("amd-abmc", assign_on_mkdir=on_mkdir))
    node.run(pod("late", **asks))
    assert "late" in counted(node)
    assert told(node) == dict.fromkeys(node.pods.keys() - counted(node), "no bandwidth counter is free")
    kept_for_the_default_group = 0 if on_mkdir else 1
    assert bool(told(node)) == (free(node) == kept_for_the_default_group) == (others == 40)
    assert node.counters["errors"] == 0


def test_a_bandwidth_limit_comes_before_a_cache_limit():
    node = MeteredNode("amd-abmc", BATCH)
    node.run(*(pod(f"p{number}", cache="25%") for number in range(40)), pod("late", class_="batch"))
    assert "late" in counted(node)


def test_a_freed_counter_is_given_out_again():
    node = crowded(others=30)
    assert set(told(node)) == {"p29"}
    node.end("p0")
    assert (counted(node), told(node)) == (set(node.pods), {})


def test_local_traffic_is_counted_only_while_there_are_counters_for_all():
    node = crowded(others=14)
    assert len(counted(node, "mbm_local_bytes")) == 14
    node.run(pod("one-more"))
    assert (len(counted(node)), counted(node, "mbm_local_bytes")) == (15, set())
    node.end("p0")
    assert len(counted(node, "mbm_local_bytes")) == 14


def test_a_pod_without_a_counter_is_in_its_classs_sum():
    node = MeteredNode("amd-abmc", "classes: {batch: {cache: 50%}}")
    node.run(*(pod(f"p{number}", class_="batch") for number in range(40)))
    node.read()
    node.work(p0=1, p39=1)
    usage = node.usage()
    assert usage["classes"]["batch"]["bytesPerSecond"] == pytest.approx(8e9, rel=0.02)
    assert "bytesPerSecond" not in usage["pods"]["default/p39"]


@pytest.mark.parametrize("mode", ["Enforce", "Observe"])
def test_other_groups_keep_their_counters(mode):
    node = MeteredNode("amd-abmc", f"{BATCH}\nmode: {mode}")
    others = ("theirs", "mon_groups/cadvisor")
    for path in others:
        node.kernel.mkdir(path)
    node.wait()
    node.run(*(pod(f"p{number}") for number in range(40)), pod("late", class_="batch"))
    assert "late" in counted(node)
    assert len(counted(node)) == {"Enforce": 25, "Observe": 26}[mode]
    assert all("=_" not in node.kernel.read(f"{path}/{FILE}") for path in ("", *others))
    node.kernel.write(f"theirs/{FILE}", "mbm_local_bytes:*=_\n")
    node.wait()
    assert len(counted(node)) == {"Enforce": 26, "Observe": 27}[mode]


def test_under_the_guard_another_tools_new_group_finds_counters():
    node = crowded(GUARDED)
    for name in ("first", "second"):
        node.kernel.mkdir(name)
        node.wait()
        assert "=_" not in node.kernel.read(f"{name}/{FILE}")
    node.run(pod("late", class_="batch"))
    assert "late" in counted(node)


def test_the_guards_reading_is_complete_with_more_pods_than_counters():
    node = MeteredNode("amd-abmc", GUARDED)
    node.run(*(pod(f"p{number}", class_="batch") for number in range(40)))
    reader = TrafficReader(node.kernel, lambda: node.now)
    reader.read()
    node.work(p0=1, p39=1)
    traffic = reader.read()
    assert {quality.value for quality in traffic.quality.values()} == {"Complete"}
    assert traffic.rates["cachelet-class-batch"][0] == pytest.approx(8e9, rel=0.05)


def test_verify_measures_with_the_last_two_counters():
    node = SimulatedNode(variant("amd-abmc", counted_groups=2), start=False)
    node.kernel.mkdir(scratch.GROUP)
    assert scratch.make_monitor(node.kernel)
    assert node.kernel.read("cachelet.verify/mon_groups/measured/mon_data/mon_L3_00/mbm_total_bytes") == "0\n"


def test_a_counter_that_somebody_took_away_comes_back():
    node = crowded(others=2)
    node.kernel.write(f"mon_groups/cachelet-p0/{FILE}", "mbm_total_bytes:3=_\n")
    node.wait()
    assert counted(node) == {"p0", "p1"}


@pytest.mark.parametrize("others", [3, 20, 40])
def test_a_restart_writes_nothing(others):
    node = crowded(others=others)
    node.run(pod("late", class_="batch"))
    node.tap.operations.clear()
    node.restart()
    node.wait(20)
    assert node.tap.operations == []


def test_a_start_mends_the_counters_that_mkdir_handed_out():
    node = MeteredNode("amd-abmc", BATCH)
    node.stop()
    node.run(*(pod(f"p{number}") for number in range(20)), pod("late", class_="batch"))
    for uid in node.pods:
        node.kernel.mkdir(f"mon_groups/cachelet-{uid}")
    node.start()
    assert counted(node) == set(node.pods)


def test_a_refused_assignment_is_told_and_tried_again():
    node = MeteredNode(variant("amd-abmc", assign_on_mkdir=False), BATCH)
    node.tap.fail(errno.EIO, lambda name, path, *_: path.endswith(FILE))
    node.run(pod("a", class_="batch"))
    assert told(node) == {"a": "cannot assign it a bandwidth counter: Input/output error"}
    assert node.outcome("a") == "Applied"
    node.tap.heal()
    node.wait(11)
    assert (counted(node), told(node), node.status.node().problems) == ({"a"}, {}, ())


def mpam(config=""):
    return MeteredNode(variant("mpam", rmids=64, pmgs=2), config)


def monitored(node):
    return {uid for uid in node.pods if node.membership(node.tids(uid)[0])[1]}


def test_on_mpam_each_control_group_has_its_own_monitoring_groups():
    node = mpam()
    node.run(pod("a"), pod("b"), pod("c", cache="25%"), pod("d", cache="25%"), pod("e", cache="50%"))
    assert monitored(node) == {"a", "c", "e"}
    assert told(node) == dict.fromkeys("bd", "its control group has no free RMID (PMG)")
    assert node.status.node().rmids.free == 0
    node.end("c")
    assert monitored(node) == {"a", "d", "e"}


def test_on_mpam_a_monitoring_group_is_never_renamed():
    node = mpam()
    node.run(pod("a"), pod("a", cache="25%"), pod("a", class_="none"), pod("a"))
    node.configure("mode: Observe")
    assert monitored(node) == {"a"}
    assert "rename" not in {operation[0] for operation in node.tap.operations}


def test_on_mpam_under_observe_the_default_groups_room_goes_to_a_managed_pod():
    node = mpam("mode: Observe")
    node.run(pod("plain"), pod("a", cache="25%"), pod("b", cache="50%"))
    assert (monitored(node), set(told(node))) == ({"a"}, {"plain", "b"})
