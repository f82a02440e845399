"""The simulator's byte counters under the model of contention."""

import statistics

import pytest

from cachelet.sim.contention import SKYLAKE_DEAD_STEPS, Memory
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.profiles import load_profile
from cachelet.sim.threads import FakeThreads

GB = 1e9


class ContendedNode:
    """One thread is in the group `a`, and one in the default group."""

    def __init__(self, memory, profile="skx", options=(), sockets=()):
        self.now, self.threads = 0, FakeThreads()
        self.fs = SimulatedResctrl(load_profile(profile), options, threads=self.threads, clock=lambda: self.now)
        self.traffic = self.fs.contend(memory, sockets)
        self.hog, self.other = self.threads.spawn(), self.threads.spawn()
        self.fs.mkdir("a")
        self.fs.write("a/tasks", f"{self.hog}\n")

    def counter(self, group="a/", domain=0):
        return int(self.fs.read(f"{group}mon_data/mon_L3_{domain:02}/mbm_total_bytes")) / GB

    def next_second(self, group="a/", domain=0):
        before = self.counter(group, domain)
        self.now += 1
        return round(self.counter(group, domain) - before, 1)


@pytest.mark.parametrize(
    ("profile", "options", "faults", "limit", "moved"),
    [
        ("skx", (), {}, 70, 35),
        ("skx", (), {"dead_steps": SKYLAKE_DEAD_STEPS}, 70, 45),
        ("skx", (), {"effective_below": 40}, 50, 50),
        ("skx", (), {"effective_below": 40}, 20, 25),
        ("skx", (), {"ignores_limits": True}, 10, 50),
        ("skx", ("mba_MBps",), {}, 10240, 10.7),
        ("amd", (), {}, 80, 10),
    ],
)
def test_traffic_follows_the_schemata(profile, options, faults, limit, moved):
    node = ContendedNode(Memory(100 * GB, **faults), profile, options)
    node.traffic.set_demand(node.hog, {0: 50 * GB, 1: 50 * GB})
    node.fs.write("a/schemata", f"MB:0={limit}\n")
    assert (node.next_second(), node.next_second(domain=1)) == (moved, 50)


def test_a_hog_slows_its_own_socket_until_it_ends():
    node = ContendedNode(Memory(100 * GB), "amd", sockets=[(0, 1), (2, 3)])
    node.traffic.set_demand(node.hog, {0: 150 * GB})
    node.traffic.set_demand(node.other, {1: 50 * GB, 2: 50 * GB})
    assert (node.next_second(), node.next_second("", 1), node.next_second("", 2)) == (75, 25, 50)
    node.threads.exit(node.hog)
    assert (node.next_second(), node.next_second("", 1)) == (0, 50)


def test_noise_and_a_counter_that_resets():
    node = ContendedNode(Memory(100 * GB, noise=0.1))
    node.traffic.set_demand(node.hog, {0: 50 * GB})
    assert statistics.stdev(node.next_second() for _ in range(200)) == pytest.approx(5, rel=0.2)
    node.traffic.reset_counters()
    assert node.counter() == 0


@pytest.mark.parametrize(("traffic", "latency"), [(0, 1), (75, 1.44), (90, 1.94), (100, 2.5)])
def test_latency_follows_the_curve(traffic, latency):
    assert Memory(100).latency(traffic) == pytest.approx(latency)
