"""Work that could not be done at once is done later, without waiting for a sweep."""

import errno

import pytest

from cachelet.control.reconciler import Reconciler
from cachelet.control.store import Locked, Store
from tests.support.node import SimulatedNode, pod

TWO_CLASSES = "classes: {one: {cache: 25%}, two: {cache: 50%}}"


def test_a_group_is_retried_if_its_back_off_ends_while_another_is_written():
    node = SimulatedNode("skx")

    def refuse_slowly(*operation):
        node.now += 0.1
        raise OSError(errno.EIO, "refused")

    node.tap.before = refuse_slowly
    node.configure(TWO_CLASSES)
    node.tap.heal()
    # Time passes between the last look at the second group and the end of that pass.
    assigner = node.hook.manager.mount.assigner
    remove_orphans = assigner.remove_orphans

    def remove_orphans_slowly():
        node.now += 0.2
        remove_orphans()

    assigner.remove_orphans = remove_orphans_slowly
    node.wait(2)
    assert node.groups() == ["cachelet-class-one", "cachelet-class-two"]


def test_a_group_is_removed_once_its_last_pod_could_be_moved_out():
    node = SimulatedNode("skx", TWO_CLASSES)
    node.run(pod("a", cache="75%"))
    node.tap.fail(errno.EIO, lambda name, path, *_: name != "write" or path.endswith("tasks"))
    node.run(pod("a", class_="one"))
    assert node.outcome("a") == "Degraded KernelError"
    node.tap.heal()
    node.wait(5)
    assert (node.outcome("a"), node.groups()) == ("Applied", ["cachelet-class-one", "cachelet-class-two"])


def test_an_update_that_failed_half_way_is_planned_when_it_is_sent_again(monkeypatch):
    node = SimulatedNode("skx", "monitoring: none")
    node.run(pod("a", cache="25%"))
    node.restart(complete=False, report=False)
    monkeypatch.setattr(node.cgroups, "pod_threads", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        node.run(pod("new", cache="50%"))
    monkeypatch.undo()
    node.run(node.pods["new"])
    assert (node.outcome("new"), node.gets("new")) == ("Applied", "L3=3f MB=100")


def test_a_sweep_under_another_process_lock_degrades_only_the_pods_that_need_a_write(monkeypatch):
    node = SimulatedNode("skx")
    node.run(pod("placed", cache="25%"))

    def refuse(*_):
        raise Locked

    node.tap.before = refuse
    monkeypatch.setattr(Store, "lock_is_free", lambda _: False)
    node.run(pod("new", cache="50%"))
    node.sweep()
    assert (node.outcome("placed"), node.outcome("new")) == ("Applied", "Degraded Locked")
    node.tap.heal()
    monkeypatch.undo()
    node.wait(1)
    assert (node.outcome("new"), node.gets("new")) == ("Applied", "L3=3f MB=100")


def test_the_cgroup_of_a_pod_that_no_source_has_reported_is_watched_for_execs(monkeypatch):
    node = SimulatedNode("skx")
    node.run(pod("a", cache="25%"), pod("b", cache="50%"))
    watched = {}
    monkeypatch.setattr(Reconciler, "follow_cgroup", lambda _, uid, folder: watched.update({uid: folder}))
    node.restart(complete=False, report=False)
    assert watched == {"a": "a", "b": "b"}
    node.complete = True
    node.send({"a": node.pods["a"]})
    assert watched == {"a": "a", "b": None}


def test_a_pod_waits_in_its_ceilings_group_while_its_class_cannot_be_made():
    node = SimulatedNode("skx")
    node.run(pod("a", class_="one"))
    node.tap.fail(errno.EIO, lambda name, path, *_: name == "mkdir" and path == "cachelet-class-one")
    node.configure("classes: {one: {cache: 25%}}\nnamespaces: [{match: [default], ceiling: {cache: 50%}}]")
    assert (node.outcome("a"), node.gets("a")) == ("Degraded KernelError", "L3=3f MB=100")
