import pytest

from cachelet.sim.counters import BYTES_PER_CPU_SECOND
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.profiles import load_profile
from cachelet.sim.threads import FakeThreads
from tests.sim.recordings import Clock


class Node:
    def __init__(self, profile, *options):
        self.clock, self.threads = Clock(), FakeThreads()
        self.sim = SimulatedResctrl(load_profile(profile), options, threads=self.threads, clock=self.clock)
        self.sim.mkdir("a")

    def start(self, name):
        tid = self.threads.spawn()
        self.sim.mkdir(f"a/mon_groups/{name}")
        for group in "a", f"a/mon_groups/{name}":
            self.sim.write(f"{group}/tasks", f"{tid}\n")
        return tid

    def second(self, *busy):
        for tid in busy:
            self.threads.run(tid, 1)
        self.clock.now += 1

    def text(self, name, event="mbm_total_bytes", folder="mon_L3_00"):
        return self.sim.read(f"a/{f'mon_groups/{name}/' if name else ''}mon_data/{folder}/{event}").strip()

    def read(self, *arguments, **named):
        return int(self.text(*arguments, **named))


def test_a_busy_group_stands_out_from_an_idle_one():
    node = Node("skx")
    node.start("idle")
    node.second(node.start("busy"))
    assert node.read("busy") > 100 * node.read("idle") > 0
    assert node.read("busy", "llc_occupancy") > 10 * node.read("idle", "llc_occupancy") > 0


@pytest.mark.parametrize(
    ("machine", "value", "bytes_per_second"),
    [
        (["skx"], 30, 0.3 * 2 * BYTES_PER_CPU_SECOND),  # each core is throttled alone
        (["amd"], 8, 1e9),
        (["skx", "mba_MBps"], 500, 500 << 20),
    ],
)
def test_mb_bounds_the_traffic_of_the_whole_control_group(machine, value, bytes_per_second):
    node = Node(*machine)
    node.sim.write("a/schemata", f"MB:0={value}\n")
    node.second(node.start("x"), node.start("y"))
    assert node.read("") == pytest.approx(bytes_per_second, rel=0.01)
    assert node.read("x") == node.read("y")


def test_the_mask_bounds_occupancy():
    node = Node("amd")
    node.sim.write("a/schemata", "L3:0=3\n")
    node.second(node.start("x"), node.start("y"))
    assert node.read("", "llc_occupancy") == pytest.approx(2 << 20, abs=64)


def test_a_control_groups_bytes_fall_when_a_monitoring_group_goes_and_move_when_one_is_renamed():
    node = Node("skx")
    node.second(node.start("x"), node.start("y"))
    each = node.read("x")
    node.sim.rmdir("a/mon_groups/x")
    assert node.read("") == each
    node.sim.rename("a/mon_groups/y", "mon_groups/y")
    assert node.read("") == 0
    assert int(node.sim.read("mon_groups/y/mon_data/mon_L3_00/mbm_total_bytes")) == each


def test_occupancy_drains_after_the_last_thread_and_bytes_stay():
    node = Node("skx")
    node.second(tid := node.start("x"))
    moved = node.read("x")
    node.threads.exit(tid)
    node.clock.now += 5
    assert (node.read("x", "llc_occupancy"), node.read("x")) == (0, moved)


def test_an_idle_amd_domain_is_unavailable():
    node = Node("amd-gaps")
    node.second(node.start("x"))
    assert node.read("x") > 0
    assert node.text("x", folder="mon_L3_16") == "Unavailable"


def test_assignable_counters_run_out():
    node = Node("amd-abmc")
    node.second(*(node.start(f"m{n}") for n in range(20)))
    assert [node.text(f"m{n}") == "Unassigned" for n in range(20)] == [False] * 14 + [True] * 6


def test_sub_numa_nodes_add_up_to_their_domain():
    node = Node("snc")
    node.second(node.start("x"))
    parts = [node.read("x", folder=f"mon_L3_00/mon_sub_L3_0{n}") for n in (0, 1)]
    assert sum(parts) == pytest.approx(node.read("x"), rel=0.001)


def test_mpam_reports_a_rate():
    node = Node("mpam")
    tid = node.start("x")
    for _ in range(2):
        node.second(tid)
        assert node.read("x", folder="mon_MB_00") == pytest.approx(BYTES_PER_CPU_SECOND / 1e6, rel=0.01)
