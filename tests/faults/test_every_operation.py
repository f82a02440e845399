"""A kill or an error at each single operation of a create, a move, a repack and a removal."""

import errno
import itertools
import os
import random

import pytest

from tests.support.node import SimulatedNode, pod
from tests.support.soak import scaled
from tests.support.world import World

CONFIG = "{exclusive: {max: 9ways}, classes: {gold: {cache: 30-100%}}}"
MACHINES = scaled(["skx"], ["skx", "amd", "spr:cdp", "old-kernel"])


def exclusive(uid, ways):
    return pod(uid, cache=f"{ways}ways", exclusive="true")


BEFORE = [("toggle_foreign", 1), *(("run", exclusive(uid, 2)) for uid in "abc"), ("run", pod("d", cache="3ways"))]
CHANGES = {
    "create": [("end", "d"), ("run", pod("e", cache="0-50%", bandwidth="30%")), ("run", exclusive("f", 1))],
    "move": [("run", pod("d", class_="gold")), ("run", pod("c", cache="25%")), ("run", exclusive("d", 3))],
    "repack": [("end", "a"), ("run", exclusive("b", 4))],
    "removal": [("end", uid) for uid in "abcd"],
}
# After one of these the agent rightly believes that something is gone or is there, which the fault makes a lie.
CLAIMS = ["ENOENT", "ENODEV", "ESRCH", "EEXIST"]
REFUSALS = ["EINVAL", "ENOSPC", "EBUSY", "EPERM", "EACCES", "ENOMEM", "E2BIG", "EROFS", "EIO", "ENOTEMPTY", "EMFILE"]


def prepared(machine, folder=None):
    world = World(machine, CONFIG, folder)
    world.play(BEFORE)
    world.audit = world.assert_exclusive_ways_are_exclusive
    return world


def shortfalls(world):
    granted = ("Applied", "Applied Scaled", "Degraded ForeignOverlap")
    return sorted(outcome for outcome in map(world.node.outcome, world.node.pods) if outcome not in granted)


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("change", CHANGES)
def test_a_kill_after_each_write(machine, change, tmp_path):
    undisturbed = prepared(machine)
    undisturbed.play(CHANGES[change])
    undisturbed.finish()
    for writes in itertools.count(1):
        (folder := tmp_path / str(writes)).mkdir()
        world = prepared(machine, folder)
        world.kill_after(writes)
        world.play(CHANGES[change])
        survived = world.writes_until_kill is not None
        world.finish()
        world.assert_converged()
        assert shortfalls(world) == shortfalls(undisturbed)  # a machine may be a slot short anyway
        if survived:
            break
    assert writes > 4


def fail_at(world, position, name, times):
    """Counts reads too. Returns the operations seen."""
    seen = []

    def count(*operation):
        seen.append(operation)
        if len(seen) > position and operation[:2] == seen[position][:2] and next(remaining, None) is not None:
            raise OSError(getattr(errno, name), os.strerror(getattr(errno, name)))

    remaining = iter(range(times))
    world.node.tap.before = world.node.tap.before_read = count
    return seen


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("change", CHANGES)
def test_every_errno_at_every_operation(machine, change):
    world = prepared(machine)
    operations = fail_at(world, 0, "EIO", times=0)
    world.play(CHANGES[change])
    faults = list(itertools.product(range(len(operations)), CLAIMS + REFUSALS, (1, 4)))
    for position, name, times in random.Random(change).sample(faults, scaled(25, len(faults))):
        world = prepared(machine)
        if name in CLAIMS:
            world.audit = lambda: None
        fail_at(world, position, name, times)
        try:
            world.play(CHANGES[change])
            world.finish()
            fail_at(world, 0, name, times=0)
            if name in CLAIMS:
                world.node.sweep()
                world.finish()
            world.assert_converged()
        except Exception as error:
            error.add_note(f"with {name}, {times} times, at {operations[position]}")
            raise


def test_a_listing_that_is_refused_is_not_taken_for_an_empty_one():
    world = prepared("skx")
    operations = fail_at(world, 0, "EIO", times=0)
    world.play(CHANGES["create"])
    listings = [position for position, operation in enumerate(operations) if operation[0] == "folders"]
    assert listings
    for position in listings:
        world = prepared("skx")
        fail_at(world, position, "EACCES", times=4)
        world.play(CHANGES["create"])
        world.finish()
        fail_at(world, 0, "EACCES", times=0)
        world.assert_converged()


@pytest.mark.parametrize(("before", "after"), list(itertools.permutations(["", "cdp", "mba_MBps"], 2)))
@pytest.mark.parametrize("gap", [0, 5])
def test_resctrl_is_mounted_again_with_other_options(before, after, gap, tmp_path):
    config = "{exclusive: {max: 50%}, default: {bandwidth: 50%}, bandwidthCapacity: 20GB/s}"
    pods = [exclusive("a", 2), pod("b", cache="25%", bandwidth="30%")]
    node, fresh = SimulatedNode(f"skx:{before}", config, tmp_path), SimulatedNode(f"skx:{after}", config)
    for each in (node, fresh):
        each.run(*pods)
    node.kernel.unmount()
    node.wait(gap) if gap else None
    node.kernel.mount([after])
    node.wait(5)
    outcome = "Applied LeavesSharedLimit" if after == "mba_MBps" else "Applied"  # There the default's limit is shared.
    assert [(node.outcome(uid), node.gets(uid)) for uid in "ab"] == [(outcome, fresh.gets(uid)) for uid in "ab"]
    node.configure("")
    assert node.values("") == SimulatedNode(f"skx:{after}").values("")
