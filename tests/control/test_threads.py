"""Moving threads, and the monitoring groups that they go to."""

import errno
from dataclasses import replace

import pytest

from cachelet.api.pod import PodMonitoring
from cachelet.control.rmids import LIMBO_SECONDS
from cachelet.sim.profiles import load_profile
from tests.support.node import SimulatedNode, pod

HOME = {("cachelet-shared-1", "cachelet-a")}


def task_writes(node):
    return [operation for operation in node.tap.operations if operation[1].endswith("tasks")]


def test_threads_move_many_to_a_write():
    node = SimulatedNode("skx")
    node.run(pod("a", cache="25%"), threads=1000)
    assert node.where("a") == HOME
    assert len(task_writes(node)) == 4


def test_a_pod_that_changes_group_is_moved_by_one_rename():
    node = SimulatedNode("skx", "classes: {x: {cache: 25%}, y: {cache: 50%}}")
    node.run(pod("a", class_="x"), threads=100)
    node.tap.operations.clear()
    node.run(pod("a", class_="y"))
    assert [operation[0] for operation in node.tap.operations] == ["rename"]


@pytest.mark.parametrize("threads", [8, 200])
def test_a_move_survives_threads_that_exit_and_fork_meanwhile(threads):
    node = SimulatedNode("skx")
    members = node.cgroups.members["a"] = {node.threads.spawn() for _ in range(threads)}
    rounds = iter(range(4))

    def churn():  # after each listing: the youngest thread forks and exits, and so does one in the middle
        if next(rounds, None) is not None:
            for tid in (max(members), sorted(members)[threads // 2]):
                members.add(node.threads.spawn(tid))
                members.remove(tid)
                node.threads.exit(tid)

    node.cgroups.on_listing = churn
    node.run(pod("a", cache="25%"))
    assert node.where("a") == HOME


def test_an_old_kernel_without_lists_renames_or_proc_files_is_served_too():
    node = SimulatedNode("old-kernel", "classes: {x: {cache: 25%}, y: {cache: 50%}}")
    node.run(pod("a", class_="x"), threads=20)
    node.run(pod("a", class_="y"))
    assert node.where("a") == {("cachelet-class-y", "cachelet-a")}
    assert node.tree()["cachelet-class-x"].monitors == set()


@pytest.mark.parametrize(("mode", "monitored"), [("all", ["a", "plain"]), ("managed", ["a"]), ("none", [])])
def test_the_config_says_who_is_monitored(mode, monitored):
    node = SimulatedNode("skx", f"monitoring: {mode}")
    node.run(pod("a", cache="25%"), pod("plain"))
    assert sorted(m for group in node.tree().values() for m in group.monitors) == [f"cachelet-{u}" for u in monitored]


def few_rmids(spare):
    skx = load_profile("skx")
    return SimulatedNode(replace(skx, monitoring=replace(skx.monitoring, rmids=1 + 2 * 7 + spare)))


def test_when_rmids_run_short_managed_pods_come_first_and_the_rest_are_retried():
    node = few_rmids(2)
    node.run(pod("x"), pod("y"), pod("z"), pod("a", cache="25%"))
    node.wait(2 * LIMBO_SECONDS)
    assert [node.where(uid) for uid in "axyz"] == [HOME, {("", "cachelet-x")}, {("", "")}, {("", "")}]
    assert node.status.pod("z").monitoring == PodMonitoring("", "no RMID is free", wanted=True)
    node.end("x")
    node.wait(2 * LIMBO_SECONDS)
    assert node.where("y") == {("", "cachelet-y")}


def test_rmids_in_limbo_do_not_cost_a_pod_its_control_group():
    node = few_rmids(8)
    node.kernel.all_dirty = True
    for batch in "xy":
        uids = [f"{batch}{n}" for n in range(8)]
        node.run(*map(pod, uids))
        node.end(*uids)
    node.run(*(pod(f"a{n}", cache=f"{n}ways") for n in range(1, 8)))
    assert {node.outcome(f"a{n}") for n in range(1, 8)} == {"Applied"}


def test_a_limbo_that_never_ends_does_not_cost_a_pod_its_control_group():
    node, threshold = few_rmids(8), "info/L3_MON/max_threshold_occupancy"
    node.kernel.all_dirty, usual = True, node.kernel.read(threshold)
    for number in range(30):
        node.run(pod(f"x{number}"))
        node.end(f"x{number}")
        node.wait(2 * LIMBO_SECONDS)
    node.run(pod("a", cache="25%"))
    node.wait(3)
    assert (node.outcome("a"), node.kernel.read(threshold)) == ("Applied", usual)


@pytest.mark.parametrize("threads", [2, 60])
def test_another_monitor_keeps_the_threads_that_it_took(threads):
    node = SimulatedNode("skx")
    node.run(pod("a"), threads=threads)
    node.kernel.mkdir("mon_groups/cadvisor")
    node.kernel.write("mon_groups/cadvisor/tasks", ",".join(map(str, node.tids("a"))))
    node.wait()
    node.sweep()
    assert node.where("a") == {("", "cadvisor")}
    assert "cadvisor" in node.status.pod("a").monitoring.message


def test_a_thread_that_a_monitoring_group_refuses_is_not_taken_for_dead():
    node = SimulatedNode("skx")
    node.tap.fail(errno.EINVAL, lambda name, path, *_: name == "write" and "mon_groups" in path)
    node.run(pod("a", cache="25%"))
    node.wait(5)
    assert node.outcome("a") == "Degraded KernelError"
    node.tap.heal()
    node.wait(30)
    assert (node.where("a"), node.outcome("a")) == (HOME, "Applied")
