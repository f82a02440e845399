"""The mode Observe, and the changes to it and back, judged by the simulated kernel."""

import errno
import itertools
from dataclasses import replace

import pytest

from cachelet.hooks.interface import Update
from cachelet.policy.config import parse_text
from cachelet.resctrl.tree import read_tasks
from tests.control.test_containers import CONFIG as WITH_CLASSES
from tests.control.test_containers import SIDECAR, NodeWithContainers
from tests.control.test_pinned import CONFIG as WITH_EXCLUSIVE
from tests.control.test_pinned import PinningNode
from tests.support.node import SimulatedNode, pod
from tests.support.world import World

ENFORCE = """
exclusive: {max: 4ways}
default: {bandwidth: 50%}
classes: {batch: {cache: 0-30%}}
namespaces: [{match: [ci], ceiling: {cache: 50%}}]
"""
OBSERVE = f"{ENFORCE}mode: Observe\n"
BY_POOL = f"{ENFORCE}nodes: [{{selector: {{matchLabels: {{pool: new}}}}, mode: Observe}}]\n"
MACHINES = ["skx", "amd", "old-kernel"]


def pods():
    return [
        pod("db", cache="2ways", exclusive="true"),
        pod("job", class_="batch"),
        pod("web", cache="3ways", bandwidth="30%"),
        pod("build", "ci"),
        pod("typo", cache="lots"),
        pod("plain"),
    ]


def allocations(node):
    return {name: group.schemata for name, group in node.tree().items()}, {uid: node.where(uid) for uid in node.pods}


def put(node, path, tids):
    for tid in tids:
        node.kernel.write(f"{path}/tasks".lstrip("/"), f"{tid}\n")


def assert_only_monitoring_groups_were_written(node):
    assert node.tap.operations
    assert [each for each in node.tap.operations if "mon_groups/cachelet-" not in each[1] or each[0] == "rename"] == []


@pytest.mark.parametrize("machine", MACHINES)
def test_it_says_what_an_enforcing_node_gives_and_makes_only_monitoring_groups(machine):
    node, enforcing = SimulatedNode(machine, OBSERVE), SimulatedNode(machine, ENFORCE)
    for each in (node, enforcing):
        each.run(*pods())
    assert_only_monitoring_groups_were_written(node)
    assert {uid: node.where(uid) for uid in node.pods} == {uid: {("", f"cachelet-{uid}")} for uid in node.pods}
    for uid in node.pods.keys() - {"plain"}:
        status, real = node.status.pod(uid), enforcing.status.pod(uid)
        assert (status.state, status.group, status.in_force, status.granted) == ("Observed", "/", False, "")
        assert (status.would.state, status.would.group) == (real.state, enforcing.group_of(uid) or "/")
        assert (status.would.granted, status.would.values) == (real.granted, real.values)
        assert not node.status.objection(uid)
    assert (node.outcome("plain"), bool(node.status.pod("plain").would)) == ("Unmanaged", False)
    assert node.status.node().would.groups == enforcing.status.node().groups


def test_without_monitoring_it_writes_nothing():
    node = SimulatedNode("skx", f"{OBSERVE}monitoring: none")
    node.kernel.mkdir("BE")
    node.run(*pods())
    put(node, "BE", node.tids("job"))
    node.wait()
    assert node.status.pod("job").group == "BE"
    node.restart()
    node.sweep()
    node.end("job", "db")
    assert node.tap.operations == []


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("threads", [2, 60])
def test_it_follows_threads_that_another_tool_moves_and_never_moves_them_back(machine, threads):
    node = SimulatedNode(machine, OBSERVE)
    node.run(pod("job", class_="batch"), threads=threads)

    def assert_measured_in(group):
        node.wait(1)
        assert node.where("job") == {(group, "cachelet-job")}
        status = node.status.pod("job")
        assert (status.state, status.group, status.monitoring.monitored) == ("Observed", group or "/", True)
        assert sum(len(each.monitors) for each in node.tree().values()) == 1

    for group in ("BE", "LS"):
        node.kernel.mkdir(group)
    for group in ("BE", "BE", "LS", "", "BE"):
        put(node, group, node.tids("job"))
        assert_measured_in(group)
    assert_only_monitoring_groups_were_written(node)
    assert not any(node.counters["repairs"].values())
    node.tap.operations.clear()
    node.restart()
    node.sweep()
    assert node.tap.operations == []
    node.kernel.rmdir("BE")
    assert_measured_in("")
    assert (node.counters["errors"], sum(node.counters["repairs"].values())) == (0, 0)


@pytest.mark.parametrize("threads", [2, 60])
def test_another_tools_monitoring_group_keeps_its_threads(threads):
    node = SimulatedNode("skx", OBSERVE)
    node.run(pod("job", class_="batch"), threads=threads)
    for path in ("BE", "BE/mon_groups/theirs"):
        node.kernel.mkdir(path)
        put(node, path, node.tids("job"))
    node.wait(1)
    assert node.where("job") == {("BE", "theirs")}
    assert "another monitor" in node.status.pod("job").monitoring.message


def test_a_thread_that_is_moved_just_before_our_write_stays_where_it_was_moved_to():
    node = SimulatedNode("skx", OBSERVE)
    node.kernel.mkdir("BE")
    node.tap.before = lambda name, *_: name == "write" and (node.tap.heal(), put(node, "BE", node.tids("job")))
    node.run(pod("job", class_="batch"))
    node.wait(1)
    assert node.where("job") == {("BE", "cachelet-job")}
    assert node.counters["errors"] == 0


def test_a_container_in_a_runtimes_class_is_measured_rather_than_its_pause_process():
    node = SimulatedNode("skx", OBSERVE)
    node.kernel.mkdir("gold")
    node.run(pod("job", class_="batch"))
    pause, main = node.tids("job")
    put(node, "gold", [main])
    node.wait(1)
    assert (node.membership(pause), node.membership(main)) == (("", ""), ("gold", "cachelet-job"))


def test_enforcing_afterwards_neither_takes_threads_from_another_tool_nor_gives_it_any():
    node = SimulatedNode("skx", OBSERVE)
    node.kernel.mkdir("BE")
    node.run(pod("job", class_="batch"), threads=3)
    put(node, "BE", theirs := node.tids("job")[1:])
    node.wait(1)
    node.tap.fail(errno.ENOSPC, lambda name, path, *_: path == "cachelet-class-batch")
    node.configure(ENFORCE)
    node.tap.heal()
    node.wait(5)
    assert (read_tasks(node.kernel, "BE"), node.tree()["BE"].monitors) == (set(theirs), set())
    assert node.outcome("job") == "Degraded ForeignGroup"


def test_a_restart_does_not_take_another_tools_default_group_for_ours():
    node = SimulatedNode("skx", OBSERVE, start=False)
    node.kernel.write("schemata", "MB:0=50;1=50\n")
    node.start()
    node.run(pod("plain"))
    node.restart()
    assert_only_monitoring_groups_were_written(node)


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("monitoring", ["all", "none"])
def test_the_switch_lifts_every_limit_and_going_back_restores_each(machine, monitoring, tmp_path):
    node = SimulatedNode(machine, f"{ENFORCE}monitoring: {monitoring}", tmp_path)
    node.run(*pods())
    node.run(replace(node.pods["web"], annotations={"cachelet.io/cache": "a mistyped edit"}))
    before = allocations(node)
    node.configure(f"{OBSERVE}monitoring: {monitoring}")
    assert allocations(node)[0] == allocations(SimulatedNode(machine))[0]
    assert {node.outcome(uid) for uid in node.pods} == {"Observed", "Unmanaged"}
    assert list(tmp_path.iterdir()) == []
    node.configure(f"{ENFORCE}monitoring: {monitoring}")
    assert allocations(node) == before
    assert (node.counters["errors"], sum(node.counters["repairs"].values())) == (0, 0)


def test_a_start_in_observe_lifts_the_limits_of_pods_that_no_source_has_reported():
    node = SimulatedNode("skx", ENFORCE)
    node.run(*pods())
    node.config = parse_text(OBSERVE)
    node.restart(complete=False, report=False)
    assert allocations(node)[0] == allocations(SimulatedNode("skx"))[0]
    assert node.where("db") == {("", "cachelet-db")}


def test_a_limit_that_cannot_be_lifted_is_reported_and_leaves_the_pod_observed():
    node = SimulatedNode("skx", ENFORCE)
    node.run(pod("job", class_="batch"))
    node.tap.fail(errno.EIO, lambda *operation: True)
    node.configure(OBSERVE)
    assert (node.outcome("job"), node.status.pod("job").group) == ("Observed KernelError", "cachelet-class-batch")
    node.tap.heal()
    node.wait(30)
    assert (node.outcome("job"), node.groups()) == ("Observed", [])


@pytest.mark.parametrize("earlier", [ENFORCE, OBSERVE])
def test_until_the_nodes_labels_tell_its_mode_no_limit_is_set_or_lifted(earlier):
    node = SimulatedNode("skx", earlier)
    node.run(*pods())
    node.stop()
    node.tap.operations.clear()
    node.config = parse_text(f"{BY_POOL}onFailure: Fail").for_labels(None)
    node.send = lambda pods: node.hook.apply(Update(node.config, pods, complete=node.complete, config_pending=True))
    node.start()
    node.wait(5)
    assert node.tap.operations == []
    assert not node.config.fail


@pytest.mark.parametrize(("before", "after"), [(ENFORCE, OBSERVE), (OBSERVE, ENFORCE)], ids=["lift", "restore"])
def test_a_kill_after_each_write_of_a_switch_on_a_kernel_without_rename(before, after, tmp_path):
    """`tests/faults` has the other machines."""

    def outcomes(world):
        return {uid: (world.node.outcome(uid), world.node.gets(uid)) for uid in world.node.pods}

    undisturbed = World("old-kernel", after)
    undisturbed.play(("run", each) for each in pods())
    for writes in itertools.count(1):
        (folder := tmp_path / str(writes)).mkdir()
        world = World("old-kernel", before, folder)
        world.play(("run", each) for each in pods())
        world.audit = world.assert_exclusive_ways_are_exclusive
        world.kill_after(writes)
        world.play([("configure", after)])
        survived = world.writes_until_kill is not None
        world.finish()
        world.assert_converged()
        assert outcomes(world) == outcomes(undisturbed)
        if survived:
            break
    assert writes > 8


def test_containers_with_keys_of_their_own_are_measured_apart_and_follow_the_switch():
    node, enforcing = NodeWithContainers(config="mode: Observe").create(SIDECAR), NodeWithContainers().create(SIDECAR)
    assert_only_monitoring_groups_were_written(node)
    measured = [node.where("web/app"), node.where("web/envoy")]
    assert measured == [{("", "cachelet-web")}, {("", "cachelet-web@envoy")}]
    assert node.status.pod("web").would.containers["envoy"].group == "cachelet-class-batch"
    node.restart()
    node.configure(WITH_CLASSES)
    assert allocations(node) == allocations(enforcing)
    node.configure(f"{WITH_CLASSES}mode: Observe")
    assert ([node.where("web/app"), node.where("web/envoy")], node.groups()) == (measured, [])


def test_what_a_pinned_pod_would_get_follows_its_cpuset(tmp_path):
    node, enforcing = PinningNode(tmp_path, f"{WITH_EXCLUSIVE}\nmode: Observe"), PinningNode(tmp_path)
    for each in (node, enforcing):
        each.run_pinned("db", 4, "1")
    for cpus in ("1", "2"):
        for each in (node, enforcing):
            each.pin("db", cpus)
            each.wait(2)
        assert enforcing.l3("db")[int(cpus)] == 0xF
        assert node.status.node().would.groups == enforcing.status.node().groups
        assert node.status.pod("db").would.values == enforcing.status.pod("db").values
    assert_only_monitoring_groups_were_written(node)
    node.configure(WITH_EXCLUSIVE)
    assert allocations(node) == allocations(enforcing)
