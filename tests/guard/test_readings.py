"""Which readings can be trusted, and the Node's events."""

from itertools import count
from unittest.mock import Mock

import pytest

from cachelet.api.guard import GuardStatus
from cachelet.guard.readings import TrafficReader
from cachelet.kube.guard_events import GuardEvents
from cachelet.sim.contention import Memory
from cachelet.sim.spec import simulate
from cachelet.status.store import StatusStore


def qualities(reader):
    return [quality.value for quality in reader.read().quality.values()]


@pytest.mark.parametrize("profile", ["skx", "amd", "amd-gaps", "mpam"])
def test_the_second_reading_is_complete(profile):
    fs = simulate(profile)
    fs.mkdir("foreign")
    reader = TrafficReader(fs, count().__next__)
    reader.read()
    assert set(qualities(reader)) == {"Complete"}


def test_domains_are_grouped_by_socket():
    fs = simulate("amd")
    fs.contend(Memory(1e9), [(0, 1), (2, 3)])
    assert TrafficReader(fs, count().__next__).read().sockets == {0: (0, 1), 1: (2, 3)}


def test_a_removed_monitoring_group_spoils_one_reading_and_a_long_pause_another():
    fs = simulate("skx")
    fs.mkdir("mon_groups/a")
    reader = TrafficReader(fs, iter([0, 1, 2, 12]).__next__)
    assert qualities(reader)[0] == "Missing"
    fs.rmdir("mon_groups/a")
    assert [qualities(reader)[0] for _ in range(3)] == ["Partial", "Complete", "Stale"]


def test_a_monitoring_group_without_a_counter_makes_the_reading_partial():
    fs = simulate("amd-abmc")
    for number in range(20):
        fs.mkdir(f"mon_groups/m{number}")
    reader = TrafficReader(fs, count().__next__)
    reader.read()
    assert {quality for _ in range(5) for quality in qualities(reader)} == {"Partial"}


def test_an_episode_has_one_event_at_each_end():
    status, events = StatusStore([]), Mock()
    GuardEvents("n1", status, events)
    for phase in ("Idle", "Throttling", "AtFloors", "Holding", "Throttling", "Idle", "Idle"):
        status.set_guard(GuardStatus("Enforce", phase, episode=phase != "Idle"))
    assert [call.args[1] for call in events.emit.call_args_list] == ["MemoryContended", "MemoryContentionEnded"]
