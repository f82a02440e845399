"""No descriptor, inotify instance or inotify watch is free."""

import errno
import os
import shutil
from dataclasses import replace
from unittest.mock import Mock

import pytest
from inotify_simple import INotify

from cachelet.control.cgroups import Cgroups, pods_of, threads_of
from cachelet.control.execs import CgroupWatch
from cachelet.control.store import Locked, Store
from tests.support.descriptors import no_free_descriptors
from tests.support.node import SimulatedNode, pod

OPENS = ("read", "write", "listdir", "folders", "lock", "watch", "membership")


def run_out(node, code):
    def refuse(name, *_):
        if name in OPENS:
            refused.append(name)
            raise OSError(code, os.strerror(code))

    refused = []
    node.tap.before = node.tap.before_read = refuse
    return refused


def recover(node):
    node.tap.before = node.tap.before_read = lambda *_: None
    node.wait(61)


@pytest.mark.parametrize(("code", "limit"), [(errno.EMFILE, "open files"), (errno.ENFILE, "fs.file-max")])
@pytest.mark.parametrize("asks", ["25%", "50%"], ids=["a group that exists", "a new group"])
def test_pods_are_degraded_with_the_cause_and_recover(code, limit, asks):
    node = SimulatedNode("skx")
    node.run(pod("old", cache="25%"))
    placed, refused = node.where("old"), run_out(node, code)
    node.run(pod("new", cache=asks))
    assert (node.outcome("new"), node.report("new").in_force) == ("Degraded KernelError", False)
    node.wait(60)
    node.run(pod("later", cache=asks))
    for uid in node.pods:
        assert (node.outcome(uid), node.report(uid).objection) == ("Degraded KernelError", "")
        assert os.strerror(code) in node.message(uid)
        assert limit in node.message(uid)
    assert (node.where("old"), node.status.node().resctrl.available) == (placed, True)
    assert len(refused) < 200
    recover(node)
    assert [node.outcome(uid) for uid in node.pods] == ["Applied"] * 3
    assert (node.gets("new"), node.status.node().problems) == (f"L3={'7' if asks == '25%' else '3f'} MB=100", ())


def test_a_start_without_an_inotify_instance_names_that_limit():
    node = SimulatedNode("skx", start=False)
    run_out(node, errno.EMFILE)
    node.start()
    node.run(pod("a", cache="25%"))
    assert node.outcome("a").startswith("Degraded")
    assert "fs.inotify.max_user_instances" in node.message("a")
    recover(node)
    assert node.outcome("a") == "Applied"


def no_watch(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_without_inotify_watches_pods_are_placed_and_drift_is_found_by_polling(monkeypatch):
    node = SimulatedNode("skx", start=False)
    watch = node.kernel.watch()
    with monkeypatch.context() as patch:
        patch.setattr(type(watch), "add", no_watch)
        node.start()
        node.run(pod("a", cache="25%"))
        assert node.outcome("a") == "Applied"
        (problem,) = node.status.node().problems
        assert "fs.inotify.max_user_watches" in problem
        node.kernel.write("tasks", f"{node.tids('a')[0]}\n")
        node.wait(11)
        assert node.gets("a") == "L3=7 MB=100"
    node.wait(11)
    watch.close()
    assert node.status.node().problems == ()


@pytest.fixture
def cgroup(tmp_path):
    (folder := tmp_path / "kubepods/poda/main").mkdir(parents=True)
    (folder / "cgroup.procs").write_text(f"{os.getpid()}\n")
    return folder.parent


def test_a_cgroup_that_cannot_be_read_is_not_taken_for_an_empty_one(cgroup, tmp_path):
    cgroups = Cgroups(tmp_path)
    assert os.getpid() in cgroups.pod_threads("a", "")
    for read in (
        lambda: cgroups.find("a", ""),
        lambda: cgroups.threads(str(cgroup)),
        lambda: Cgroups(tmp_path).threads(str(cgroup)),
        lambda: threads_of(os.getpid()),
        lambda: pods_of(os.getpid()),
    ):
        with pytest.raises(OSError, match="Too many open files"), no_free_descriptors():
            read()


@pytest.fixture
def watch():
    yield (watch := CgroupWatch())
    watch.close()


def test_a_cgroup_that_is_made_again_is_watched_again(cgroup, watch):
    watch.follow("a", str(cgroup))
    shutil.rmtree(cgroup)
    watch.drain()
    (cgroup / "second").mkdir(parents=True)
    assert watch.drain() == (["a"], False)
    (cgroup / "second/cgroup.procs").write_text("1\n")
    assert watch.drain() == (["a"], False)
    (cgroup.parent / "podb").mkdir()
    assert watch.drain() == ([], False)


def test_a_cgroup_that_could_not_be_watched_is_tried_again(cgroup, watch, monkeypatch):
    with no_free_descriptors():
        watch.follow("a", str(cgroup))
    with monkeypatch.context() as patch:
        patch.setattr(INotify, "add_watch", no_watch)
        assert watch.retry() == ["a"]
    assert (watch.retry(), watch.retry()) == (["a"], [])
    (cgroup / "main/cgroup.procs").write_text("1\n")
    assert watch.drain() == (["a"], False)


def locked_out(monkeypatch, uids):
    def refuse(*_):
        raise Locked

    node = SimulatedNode("skx")
    with monkeypatch.context() as patch:
        patch.setattr(Store, "lock_is_free", lambda _: False)
        node.tap.before = refuse
        node.run(*(pod(uid, cache="25%") for uid in uids))
        assert {node.outcome(uid) for uid in uids} == {"Degraded Locked"}
    node.tap.heal()
    return node


def test_no_pod_stays_locked_while_it_waits_for_its_turn(monkeypatch):
    node = locked_out(monkeypatch, "abcdef")
    while node.status.node().problems:
        node.now += 0.01
        node.loop.step()
    assert {(node.outcome(uid), node.gets(uid)) for uid in "abcdef"} == {("Applied", "L3=7 MB=100")}


def test_a_container_that_starts_just_after_the_lock_was_released_is_placed(monkeypatch):
    node = locked_out(monkeypatch, "a")
    node.run(node.pods["a"])
    assert (node.outcome("a"), node.gets("a")) == ("Applied", "L3=7 MB=100")


def test_a_cgroup_that_could_not_be_looked_for_is_not_called_missing():
    node = SimulatedNode("skx")
    node.cgroups.find = Mock(side_effect=OSError(errno.EMFILE, "Too many open files"))
    node.run(replace(pod("a", cache="25%"), started=True))
    assert [note.reason for note in node.report("a").outcome.notes] == ["KernelError"]
