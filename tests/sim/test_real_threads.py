import os
import threading
from contextlib import closing

import pytest

from cachelet.sim import procfs
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.profiles import load_profile
from hack.vm.recorder.puppets import Puppets
from tests.sim.recordings import Clock
from tests.support.needs import need


@pytest.fixture
def sim():
    sim = SimulatedResctrl(load_profile("skx"), clock=Clock())
    sim.mkdir("a")
    return sim


@pytest.fixture
def world():
    with closing(Puppets()) as puppets:
        yield puppets


def members(sim, world, group="a"):
    tids = sim.read(f"{group}/tasks").split()
    return {name for name, pid in world.pids.items() if str(pid) in tids}


@pytest.mark.parametrize("ids", ["in order", "wrapped round"])
def test_only_what_is_born_after_a_move_inherits(sim, world, ids, monkeypatch):
    world.fork("<self>", "p")
    world.fork("p", "older child")
    world.thread("p", "older thread")
    sim.write("a/tasks", f"{world.pids['p']}\n")
    world.thread("p", "thread")
    world.fork("p", "child")
    world.fork("child", "grandchild")
    if ids == "wrapped round":
        monkeypatch.setattr(procfs, "_forks", lambda: 1 << 60)
    assert members(sim, world) == {"p", "thread", "child", "grandchild"}
    assert members(sim, world, "") == {"<self>", "older child", "older thread"}


def test_a_child_stays_when_its_parent_moves_on(sim, world):
    world.fork("<self>", "p")
    sim.write("a/tasks", f"{world.pids['p']}\n")
    world.fork("p", "child")
    sim.write("tasks", f"{world.pids['p']}\n")
    assert members(sim, world) == {"child"}


def test_a_child_takes_the_group_of_the_thread_that_forked(sim, world):
    need(os.path.exists("/proc/thread-self/children"), "needs a kernel with CONFIG_PROC_CHILDREN")
    world.fork("<self>", "p")
    world.thread("p", "thread")
    sim.write("a/tasks", f"{world.pids['thread']}\n")
    world.fork("thread", "its child")
    world.fork("p", "the leader's child")
    assert members(sim, world) == {"thread", "its child"}


def test_a_process_counts_until_it_is_reaped(sim, world):
    world.fork("<self>", "p")
    sim.write("a/tasks", f"{world.pids['p']}\n")
    world.exit("p")
    assert sim.membership(world.pids["p"]).control == "a"
    world.reap("p")
    assert members(sim, world) == set()
    with pytest.raises(ProcessLookupError):
        sim.membership(world.pids["p"])


def test_a_reused_id_is_another_thread(sim, world, monkeypatch):
    world.fork("<self>", "p")
    sim.write("a/tasks", f"{world.pids['p']}\n")
    real = procfs._stat
    monkeypatch.setattr(procfs, "_stat", lambda tid: real(tid)._replace(born=real(tid).born + 500))
    monkeypatch.setattr(procfs, "_newest_id", lambda: 300)  # the ids have started again
    assert members(sim, world) == set()


def test_reading_costs_nothing_for_each_sleeping_thread(world, monkeypatch):
    clock = Clock()
    sim = SimulatedResctrl(load_profile("skx"), clock=clock)
    sim.mkdir("a")
    world.fork("<self>", "p")
    for n in range(60):
        world.thread("p", f"t{n}")
    tids = [str(pid) for name, pid in world.pids.items() if name != "<self>"]
    sim.write("a/tasks", ",".join(tids))
    reads, real = [], procfs._stat
    monkeypatch.setattr(procfs, "_stat", lambda tid: reads.append(str(tid)) or real(tid))
    for _ in range(20):
        clock.now += 1
        assert len(sim.read("a/tasks").split()) == len(tids)
        sim.read("a/mon_data/mon_L3_00/mbm_total_bytes")
    assert sum(tid in tids for tid in reads) < 5 * len(tids)


def test_zero_means_the_thread_that_writes(sim):
    seen = []

    def join():
        sim.write("a/tasks", "0\n")
        seen.extend(sim.read("a/tasks").split())

    thread = threading.Thread(target=join)
    thread.start()
    thread.join()
    assert seen == [str(thread.native_id)]
