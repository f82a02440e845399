import errno

import pytest

from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.profiles import builtin_profiles, load_profile
from cachelet.sim.threads import FakeThreads
from tests.sim import recordings
from tests.sim.recordings import MOUNTS, REFUSED_MOUNTS, Clock, FakeProcesses, Replayer, profile_and_options, recorded


def simulate(mount, **arguments):
    profile, options = profile_and_options(mount)
    return SimulatedResctrl(load_profile(profile), options, threads=FakeThreads(), **arguments)


def test_exactly_the_profiles_with_recordings_claim_to_be_recorded():
    claimed = {name for name, profile in builtin_profiles().items() if profile.recorded}
    assert claimed == {profile_and_options(mount)[0] for mount in MOUNTS}


@pytest.mark.parametrize("mount", MOUNTS)
def test_every_recorded_operation_has_the_same_result(mount):
    for rows in recordings.cases(mount).values():
        clock = Clock()
        sim = simulate(mount, clock=clock)
        player = Replayer(sim, FakeProcesses(sim, clock))
        for row in rows:
            assert player.play(row) == row


@pytest.mark.parametrize("mount", MOUNTS)
def test_the_tree_is_the_recorded_one(mount):
    sim = simulate(mount)
    assert recordings.snapshot(sim, sim.mode) == recorded(mount, "snapshot.json")
    sim.mkdir("g")
    sim.mkdir("g/mon_groups/m")
    assert recordings.snapshot(sim, sim.mode, "g") == recorded(mount, "snapshot-group.json")


@pytest.mark.parametrize("mount", REFUSED_MOUNTS)
def test_options_that_the_hardware_lacks_are_refused(mount):
    with pytest.raises(OSError, match="Invalid argument") as refusal:
        simulate(mount)
    assert errno.errorcode[refusal.value.errno] == recorded(mount, "mount-error.json")["errno"]
