"""Edits, drift and reports in the whole agent, while a class is at its floor."""

import threading

import pytest

from cachelet.kube.conditions import wanted
from tests.daemon.conftest import bench, folder  # noqa: F401
from tests.guard.test_daemon import BATCH, GUARD, bandwidth, node, run, socket  # noqa: F401
from tests.support.waiting import wait_for, wait_until_equal

# ruff: noqa: F811


@pytest.fixture
def hog(node):
    node.start(GUARD + "}")
    return run(node, "hog", 50e9, cache="2ways", **BATCH)


def contend(node, pid):
    node.traffic.set_demand(node.spawn(), {0: 90e9})
    wait_until_equal(lambda: bandwidth(node, pid), [20, 100])


def test_a_cap_changes_no_pods_condition_and_so_makes_no_event(node, hog):
    def status():
        return node.agent.store.pod("uid-hog")

    wait_for("the pod to be placed", lambda: status() and status().in_force)
    before = wanted(status(), None, gated=False)
    contend(node, hog)
    wait_for("the cap in its status", lambda: "20" in [value.granted for value in status().values])
    assert wanted(status(), before, gated=False) == before
    assert status().granted_in_words.endswith("no bandwidth limit")


def test_drift_is_repaired_to_the_cap_and_a_new_floor_is_followed(node, hog):
    contend(node, hog)
    node.kernel.write(f"{node.group_of(hog)}/schemata", "MB:0=100;1=50\n")
    wait_until_equal(lambda: bandwidth(node, hog), [20, 100])
    node.config.write_text(GUARD.replace("floor: 20%", "floor: 40%") + "}")
    wait_until_equal(lambda: bandwidth(node, hog), [40, 100])


def test_the_top_level_observe_stops_the_guard_and_enforce_starts_it_again(node, hog):
    contend(node, hog)
    node.config.write_text(GUARD + "}\nmode: Observe")
    wait_for("the end of the guard", lambda: not socket(node) and bandwidth(node, hog) == [100, 100])
    wait_for("its thread to end", lambda: "guard" not in [thread.name for thread in threading.enumerate()])
    node.config.write_text(GUARD + "}")
    wait_until_equal(lambda: bandwidth(node, hog), [20, 100])


def test_the_guards_own_observe_lifts_the_cap(node, hog):
    contend(node, hog)
    node.config.write_text(GUARD + ", mode: Observe}")
    wait_until_equal(lambda: bandwidth(node, hog), [100, 100])
