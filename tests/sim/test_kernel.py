"""What no transcript holds: watching, locking, mounting, and the machines that are only modelled."""

import errno
import gc
import os
import select
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from cachelet.resctrl.hardware import Unit, discover
from cachelet.resctrl.port import Change, Event, Membership
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.profiles import builtin_profiles, load_profile
from cachelet.sim.threads import FakeThreads
from tests.sim.recordings import attempt, recorded, snapshot

LOST = Change(Event.LOST, "")


def simulate(profile="skx", *options):
    return SimulatedResctrl(load_profile(profile), options, threads=FakeThreads())


def readable(watch):
    return bool(select.select([watch], [], [], 0)[0])


def test_a_watch_reports_the_direct_entries_of_its_folders():
    sim = simulate()
    sim.mkdir("a")
    with closing(sim.watch()) as watch:
        for folder in "", "a", "a/mon_groups":
            watch.add(folder)
        assert not readable(watch)
        sim.mkdir("b")
        sim.write("b/schemata", "MB:0=50\n")
        attempt(sim.write, "a/schemata", "refused\n")
        sim.mkdir("a/mon_groups/m")
        sim.rename("a/mon_groups/m", "a/mon_groups/n")
        sim.rmdir("a")
        sim.mkdir("a")
        sim.write("a/schemata", "MB:0=50\n")
        assert readable(watch)
        assert watch.drain() == [
            (Event.CREATED, "b"),
            (Event.WRITTEN, "a/schemata"),
            (Event.CREATED, "a/mon_groups/m"),
            (Event.REMOVED, "a/mon_groups/m"),
            (Event.CREATED, "a/mon_groups/n"),
            (Event.REMOVED, "a"),
            (Event.CREATED, "a"),
        ]
        assert not readable(watch)
        assert attempt(watch.add, "b/nope")[1] == "ENOENT"


def test_a_watch_that_nobody_drains_overflows():
    sim = simulate()
    with closing(sim.watch()) as watch:
        watch.add("")
        for _ in range(17_000):
            sim.write("tasks", "\n")
        changes = watch.drain()
    assert len(changes) < 17_000
    assert changes[-1] == LOST


def test_a_simulator_that_is_dropped_closes_the_descriptors_of_its_watches():
    gc.collect()
    descriptor = simulate().watch().fileno()
    gc.collect()
    with pytest.raises(OSError, match="Bad file descriptor"):
        os.fstat(descriptor)


def test_the_lock_is_exclusive_and_advisory():
    sim = simulate()
    with sim.lock():
        sim.mkdir("a")
        with pytest.raises(BlockingIOError), sim.lock():
            pass
    with sim.lock():
        pass


def test_unmounting_erases_every_group_as_recorded():
    kernel, sim = recorded("behaviour.json")["mounts"], simulate()
    tid = sim.threads.spawn()
    sim.mkdir("a")
    sim.write("a/tasks", f"{tid}\n")
    sim.write("schemata", "L3:0=3\n")
    assert list(attempt(sim.mount)) == kernel["second mount"]
    with closing(sim.watch()) as watch:
        sim.unmount()
        assert watch.drain() == [LOST]
        assert sim.listdir("") == kernel["unmounted"]["list"]
        assert list(attempt(sim.mkdir, "a")) == kernel["unmounted"]["mkdir"]
        assert list(attempt(sim.mount, ["bogus"])) == kernel["unknown option"]
        sim.mount(["cdp,mba_MBps,debug"])
        assert watch.drain() == [LOST]
    assert sorted(sim.listdir("")) == kernel["remounted"]["list"]
    assert sim.read("schemata") == kernel["remounted"]["schemata"]
    assert sim.mount_options() == set(kernel["remounted"]["mounts"][0].split()[3].split(","))
    assert sim.membership(tid) == Membership("", "")


def test_racing_callers_get_each_slot_once():
    sim = simulate("amd")
    with ThreadPoolExecutor(8) as pool:
        errors = [error for _, error in pool.map(lambda n: attempt(sim.mkdir, f"g{n % 40}"), range(400))]
    assert errors.count(None) == 15 == sum(name.startswith("g") for name in sim.folders(""))


@pytest.mark.parametrize("name", builtin_profiles())
def test_every_file_of_every_profile_reads_and_a_schemata_can_be_written_back(name):
    sim = simulate(name)
    tree = snapshot(sim, sim.mode)
    if "schemata" in tree:
        sim.mkdir("a")
        sim.write("a/schemata", tree["schemata"]["content"])
        assert sim.read("a/schemata") == tree["schemata"]["content"]


def test_amd_ids_have_gaps():
    sim = simulate("amd-gaps")
    assert discover(sim).caches[0].domains == (*range(8), *range(16, 24))
    assert sim.read("schemata").startswith("  SMBA:0=2048;")
    assert attempt(sim.write, "schemata", "L3:8=f\n")[1] == "EINVAL"
    assert sim.read("cpus") == "ffffffff,ffffffff,ffffffff,ffffffff\n"


def test_mpam_pads_with_zeros_and_has_ids_by_resource():
    sim = simulate("mpam")
    assert sim.read("schemata").endswith("MB:0=0000100;1=0000100\nL3:1=fffffff;122=fffffff\n")
    assert sim.read("tasks") == "iommu_group:17\n"
    assert sim.listdir("mon_data/mon_L3_122") == ["llc_occupancy"]
    assert discover(sim).bandwidth.unit is Unit.PERCENT


def test_a_mask_needs_the_minimum_of_ways():
    sim = simulate("hsw")
    assert attempt(sim.write, "schemata", "L3:0=1\n")[1] == "EINVAL"
    assert sim.read("info/last_cmd_status") == "Need at least 2 bits in the mask\n"
    sim.write("schemata", "L3:0=6;1=6\n")
    sim.write("mode", "exclusive\n")
    assert attempt(sim.mkdir, "a")[1] == "ENOSPC"  # the lowest free run is way 0 alone


def test_an_old_kernel_takes_one_id_a_write_and_cannot_rename():
    sim = simulate("old-kernel")
    first, second = sim.threads.spawn(), sim.threads.spawn()
    sim.mkdir("a")
    sim.mkdir("mon_groups/m")
    assert attempt(sim.write, "a/tasks", f"{first},{second}\n")[1] == "EINVAL"
    sim.write("a/tasks", f"{second}\n")
    assert sim.read("a/tasks") == f"{second}\n"
    assert attempt(sim.rename, "mon_groups/m", "a/mon_groups/m")[1] == "EPERM"
    assert sim.membership(second) is None


@pytest.mark.parametrize(
    ("name", "absent", "refused"),
    [
        ("monitor-only", {"schemata", "size", "mode"}, {"a": errno.EPERM}),
        ("control-only", {"mon_data", "mon_groups"}, {"mon_groups/m": errno.ENOENT}),
        ("no-size", {"size"}, {}),
    ],
)
def test_a_partial_machine_lacks_its_files(name, absent, refused):
    sim = simulate(name)
    assert set(simulate().listdir("")) - set(sim.listdir("")) == absent
    for path, code in refused.items():
        assert attempt(sim.mkdir, path)[1] == errno.errorcode[code]
