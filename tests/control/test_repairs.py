"""Drift, errors and restarts."""

import errno
import logging
from dataclasses import replace
from unittest.mock import patch

import pytest

from cachelet.control.reconciler import ExecEvents
from cachelet.hooks.resctrl import ResctrlHook
from cachelet.resctrl.tree import read_tasks
from cachelet.status.store import StatusStore
from tests.support.node import SimulatedNode, pod

GROUP = "cachelet-shared-1"
HOME = {(GROUP, "cachelet-a")}


@pytest.fixture
def node():
    node = SimulatedNode("skx")
    node.run(pod("a", cache="25%"), pod("b", cache="50%"))
    return node


@pytest.mark.parametrize(
    ("operation", "kind"),
    [
        (("write", f"{GROUP}/schemata", "L3:1=700\nMB:0=20\n"), "schemata"),
        (("write", "tasks", "{tid}\n"), "tasks"),
        (("write", f"{GROUP}/tasks", "{tid}\n"), "tasks"),
        (("write", "cachelet-shared-2/tasks", "{tid}\n"), "tasks"),
        (("rmdir", GROUP), "group"),
        (("rmdir", f"{GROUP}/mon_groups/cachelet-a"), "group"),
        (("mkdir", "cachelet-shared-9"), "orphan"),
        (("mkdir", f"{GROUP}/mon_groups/cachelet-nobody"), "orphan"),
        (("rename", f"{GROUP}/mon_groups/cachelet-a", "mon_groups/cachelet-a"), None),
    ],
)
def test_drift_is_repaired_without_a_sweep(node, operation, kind):
    before = node.tree()
    name, *arguments = operation
    getattr(node.kernel, name)(*(argument.format(tid=node.tids("a")[0]) for argument in arguments))
    node.wait()
    assert (node.tree(), node.where("a")) == (before, HOME)
    assert not kind or node.counters["repairs"][kind] > 0


def test_our_own_writes_wake_nobody(node):
    node.run(pod("a", cache="50%"), pod("c", bandwidth="10%"))
    node.end("b")
    node.wait(10)
    assert node.counters["wakeups"] == 0
    assert set(node.counters["repairs"].values()) == {0}


def test_a_sweep_finds_what_no_event_shows(node):
    node.cgroups.members["a"].add(node.threads.spawn())
    node.wait(10)
    assert node.where("a") != HOME
    node.sweep()
    assert node.where("a") == HOME


def test_a_tool_that_undoes_every_write_does_not_make_us_spin(node):
    node.tap.after = lambda *_: node.loop.submit(lambda: node.kernel.write(f"{GROUP}/schemata", "MB:0=20\n"))
    node.tap.after()
    node.tap.operations.clear()
    node.wait(10)
    assert 0 < len(node.tap.operations) <= 200


def test_threads_in_a_foreign_group_are_left_there_until_it_goes(node):
    node.kernel.mkdir("COS1")
    node.kernel.write("COS1/tasks", f"{node.tids('a')[0]}\n")
    node.wait()
    assert node.where("a") == {("COS1", ""), *HOME}
    assert (node.outcome("a"), node.report("a").in_force) == ("Degraded ForeignGroup", False)
    node.kernel.rmdir("COS1")
    node.wait()
    assert (node.where("a"), node.outcome("a")) == (HOME, "Applied")


def test_a_permanent_error_is_logged_once_backed_off_from_and_harms_no_other_pod(caplog):
    node = SimulatedNode("skx", "classes: {batch: {bandwidth: 30%}}")
    node.tap.fail(errno.EINVAL, lambda name, path, *_: path == f"{GROUP}/schemata")
    node.run(pod("a", class_="batch", cache="25%"), pod("b", cache="50%"))
    node.wait(600)
    assert (node.outcome("a"), node.group_of("a")) == ("Degraded KernelError", "cachelet-class-batch")
    assert (node.outcome("b"), node.gets("b")) == ("Applied", "L3=3f MB=100")
    assert sum(record.levelno >= logging.WARNING for record in caplog.records) == 1
    assert sum(operation[1] == f"{GROUP}/schemata" for operation in node.tap.operations) < 20
    node.tap.heal()
    node.wait(61)
    assert (node.outcome("a"), node.gets("a")) == ("Applied", "L3=7 MB=30")


def test_exclusive_ways_are_not_granted_while_the_default_group_cannot_be_shrunk():
    node = SimulatedNode("skx", "exclusive: {max: 50%}")
    node.tap.fail(errno.EINVAL, lambda name, path, *_: path == "schemata")
    node.run(pod("a", cache="2ways", exclusive="true"))
    assert (node.outcome("a"), node.group_of("a")) == ("Degraded KernelError", "")


def test_nothing_is_written_while_another_process_holds_the_lock(node):
    node.tap.operations.clear()
    with node.kernel.lock():
        node.run(pod("c", cache="75%"))
        node.wait(1)
        assert (node.tap.operations, node.outcome("c"), node.outcome("a")) == ([], "Degraded Locked", "Applied")
    node.wait(1)
    assert (node.gets("c"), node.outcome("c")) == ("L3=1ff MB=100", "Applied")


def test_without_resctrl_pods_are_degraded_and_a_new_mount_is_taken_up(node):
    node.run(pod("plain"))
    node.kernel.unmount()
    node.wait()
    assert [node.outcome(uid) for uid in ("a", "plain")] == ["Degraded NoResctrl", "Unmanaged"]
    node.kernel.mount(["cdp"])
    node.wait(5)
    assert (node.outcome("a"), node.gets("a")) == ("Applied", "L3CODE=7 L3DATA=7 MB=100")


def test_a_saved_bandwidth_is_not_restored_in_another_unit(tmp_path):
    node = SimulatedNode("skx", "default: {bandwidth: 50%}", tmp_path)
    node.stop()
    node.kernel.unmount()
    node.kernel.mount(["mba_MBps"])
    node.configure("")
    node.start()
    assert node.values("") == "L3=7ff MB=4294967295"


def test_a_pod_deleted_while_we_were_down_goes_and_nothing_else_is_touched(node):
    node.kernel.mkdir("COS1")
    node.stop()
    node.end("b")
    node.tap.operations.clear()
    node.start()
    assert node.tap.operations == [("rmdir", "cachelet-shared-2")]


@pytest.mark.parametrize("monitoring", ["all", "none"])
def test_without_a_complete_list_groups_with_threads_are_kept_and_counted(monitoring):
    node = SimulatedNode("spr:cdp,cdpl2", f"monitoring: {monitoring}")
    node.run(pod("a", cache="1way"), pod("b", cache="2ways"), pod("gone", cache="3ways"))
    node.stop()
    node.end("gone")
    node.start(complete=False, report=False)
    node.wait(100)
    assert node.groups() == [GROUP, "cachelet-shared-2"]
    node.run(pod("c", cache="4ways"), pod("d", cache="5ways"))
    assert [node.outcome(uid) for uid in "cd"] == ["Applied", "Degraded NoFreeSlot"]
    node.tap.operations.clear()
    node.run(node.pods["a"])
    assert (node.outcome("a"), node.tap.operations) == ("Applied", [])
    node.end("b")
    node.wait()
    assert node.outcome("d") == "Applied"


def test_the_runtimes_stale_annotations_do_not_undo_an_edit(node):
    stale = node.pods["a"]
    node.run(edited := pod("a", cache="75%"))
    node.restart(report=False, complete=False)
    node.tap.operations.clear()
    node.complete = True
    node.send({"a": replace(stale, provisional=True), "b": node.pods["b"]})
    node.wait(100)
    assert node.outcome("a") == "Applied Held"
    node.send({"a": edited})
    assert (node.outcome("a"), node.tap.operations) == ("Applied", [])


@pytest.mark.parametrize("monitoring", ["all", "none"])
def test_threads_that_outlive_their_pod_leave_its_shared_group(monitoring):
    node = SimulatedNode("skx", f"monitoring: {monitoring}")
    node.run(pod("a", cache="25%"), pod("b", cache="25%"))
    node.send({"b": None})
    assert read_tasks(node.kernel, GROUP) == set(node.tids("a"))


def test_silent_drift_is_still_noticed_after_a_start_that_had_to_be_repeated():
    node = SimulatedNode("skx", start=False)
    node.loop, node.complete = node.loop_class(lambda: node.now), True
    node.status = StatusStore([ResctrlHook.name])
    node.hook = ResctrlHook(node.loop, node.status, node.tap, node.cgroups, node.backup, ExecEvents.INOTIFY)
    no_inotify = OSError(errno.EMFILE, "Too many open files")
    with (
        patch("cachelet.control.reconciler.CgroupWatch", side_effect=no_inotify),
        pytest.raises(OSError, match="Too many"),
    ):
        node.hook.start()
    node.hook.start()
    node.run(pod("a", cache="25%"))
    node.wait()
    granted = node.gets("a")
    node.kernel.write(f"{GROUP}/schemata", "L3:0=7ff\n")
    node.hook.manager.mount.store.take_changes()  # no event tells of a domain that comes online
    node.wait(11)
    node.hook.close()
    assert node.gets("a") == granted
