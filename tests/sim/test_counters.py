import pytest

from cachelet.sim.counters import BYTES_PER_CPU_SECOND
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.profiles import load_profile
from cachelet.sim.threads import FakeThreads
from tests.sim.recordings import Clock


class SimulatedGroups:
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
    groups = SimulatedGroups("skx")
    groups.start("idle")
    groups.second(groups.start("busy"))
    assert groups.read("busy") > 100 * groups.read("idle") > 0
    assert groups.read("busy", "llc_occupancy") > 10 * groups.read("idle", "llc_occupancy") > 0


@pytest.mark.parametrize(
    ("machine", "value", "bytes_per_second"),
    [
        (["skx"], 30, 0.3 * 2 * BYTES_PER_CPU_SECOND),  # each core is throttled alone
        (["amd"], 8, 1e9),
        (["skx", "mba_MBps"], 500, 500 << 20),
    ],
)
def test_mb_bounds_the_traffic_of_the_whole_control_group(machine, value, bytes_per_second):
    groups = SimulatedGroups(*machine)
    groups.sim.write("a/schemata", f"MB:0={value}\n")
    groups.second(groups.start("x"), groups.start("y"))
    assert groups.read("") == pytest.approx(bytes_per_second, rel=0.01)
    assert groups.read("x") == groups.read("y")


def test_the_mask_bounds_occupancy():
    groups = SimulatedGroups("amd")
    groups.sim.write("a/schemata", "L3:0=3\n")
    groups.second(groups.start("x"), groups.start("y"))
    assert groups.read("", "llc_occupancy") == pytest.approx(2 << 20, abs=64)


def test_a_control_groups_bytes_fall_when_a_monitoring_group_goes_and_move_when_one_is_renamed():
    groups = SimulatedGroups("skx")
    groups.second(groups.start("x"), groups.start("y"))
    each = groups.read("x")
    groups.sim.rmdir("a/mon_groups/x")
    assert groups.read("") == each
    groups.sim.rename("a/mon_groups/y", "mon_groups/y")
    assert groups.read("") == 0
    assert int(groups.sim.read("mon_groups/y/mon_data/mon_L3_00/mbm_total_bytes")) == each


def test_occupancy_drains_after_the_last_thread_and_bytes_stay():
    groups = SimulatedGroups("skx")
    groups.second(tid := groups.start("x"))
    moved = groups.read("x")
    groups.threads.exit(tid)
    groups.clock.now += 5
    assert (groups.read("x", "llc_occupancy"), groups.read("x")) == (0, moved)


def test_an_idle_amd_domain_is_unavailable():
    groups = SimulatedGroups("amd-gaps")
    groups.second(groups.start("x"))
    assert groups.read("x") > 0
    assert groups.text("x", folder="mon_L3_16") == "Unavailable"


def test_assignable_counters_run_out():
    groups = SimulatedGroups("amd-abmc")
    groups.second(*(groups.start(f"m{n}") for n in range(20)))
    assert [groups.text(f"m{n}") == "Unassigned" for n in range(20)] == [False] * 14 + [True] * 6


def test_sub_numa_nodes_add_up_to_their_domain():
    groups = SimulatedGroups("snc")
    groups.second(groups.start("x"))
    parts = [groups.read("x", folder=f"mon_L3_00/mon_sub_L3_0{n}") for n in (0, 1)]
    assert sum(parts) == pytest.approx(groups.read("x"), rel=0.001)


def test_mpam_reports_a_rate():
    groups = SimulatedGroups("mpam")
    tid = groups.start("x")
    for _ in range(2):
        groups.second(tid)
        assert groups.read("x", folder="mon_MB_00") == pytest.approx(BYTES_PER_CPU_SECOND / 1e6, rel=0.01)
