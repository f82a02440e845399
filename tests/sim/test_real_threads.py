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
def processes():
    with closing(Puppets()) as puppets:
        yield puppets


def members(sim, processes, group="a"):
    tids = sim.read(f"{group}/tasks").split()
    return {name for name, pid in processes.pids.items() if str(pid) in tids}


@pytest.mark.parametrize("ids", ["in order", "wrapped round"])
def test_only_a_thread_created_after_a_move_inherits(sim, processes, ids, monkeypatch):
    processes.fork("<self>", "p")
    processes.fork("p", "older child")
    processes.thread("p", "older thread")
    sim.write("a/tasks", f"{processes.pids['p']}\n")
    processes.thread("p", "thread")
    processes.fork("p", "child")
    processes.fork("child", "grandchild")
    if ids == "wrapped round":
        monkeypatch.setattr(procfs, "_forks", lambda: 1 << 60)
    assert members(sim, processes) == {"p", "thread", "child", "grandchild"}
    assert members(sim, processes, "") == {"<self>", "older child", "older thread"}


def test_a_child_stays_when_its_parent_is_moved(sim, processes):
    processes.fork("<self>", "p")
    sim.write("a/tasks", f"{processes.pids['p']}\n")
    processes.fork("p", "child")
    sim.write("tasks", f"{processes.pids['p']}\n")
    assert members(sim, processes) == {"child"}


def test_a_child_takes_the_group_of_the_thread_that_forked(sim, processes):
    need(os.path.exists("/proc/thread-self/children"), "needs a kernel with CONFIG_PROC_CHILDREN")
    processes.fork("<self>", "p")
    processes.thread("p", "thread")
    sim.write("a/tasks", f"{processes.pids['thread']}\n")
    processes.fork("thread", "its child")
    processes.fork("p", "the leader's child")
    assert members(sim, processes) == {"thread", "its child"}


def test_a_process_counts_until_it_is_reaped(sim, processes):
    processes.fork("<self>", "p")
    sim.write("a/tasks", f"{processes.pids['p']}\n")
    processes.exit("p")
    assert sim.membership(processes.pids["p"]).control == "a"
    processes.reap("p")
    assert members(sim, processes) == set()
    with pytest.raises(ProcessLookupError):
        sim.membership(processes.pids["p"])


def test_a_reused_id_is_another_thread(sim, processes, monkeypatch):
    processes.fork("<self>", "p")
    sim.write("a/tasks", f"{processes.pids['p']}\n")
    real = procfs._stat
    monkeypatch.setattr(procfs, "_stat", lambda tid: real(tid)._replace(start_time=real(tid).start_time + 500))
    monkeypatch.setattr(procfs, "_newest_id", lambda: 300)  # the ids have started again
    assert members(sim, processes) == set()


def test_reading_costs_nothing_for_each_sleeping_thread(processes, monkeypatch):
    clock = Clock()
    sim = SimulatedResctrl(load_profile("skx"), clock=clock)
    sim.mkdir("a")
    processes.fork("<self>", "p")
    for n in range(60):
        processes.thread("p", f"t{n}")
    tids = [str(pid) for name, pid in processes.pids.items() if name != "<self>"]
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
