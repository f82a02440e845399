"""Assignable counters and MPAM's PMGs in the simulator. The lab compares the former with the real kernel."""

import errno
from dataclasses import replace

import pytest

from cachelet.sim.capture import capture
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.profile_file import parse_profile, render_profile
from cachelet.sim.profiles import load_profile
from tests.support.node import SimulatedNode

TOTAL = "mon_data/mon_L3_00/mbm_total_bytes"


def variant(name, **monitoring):
    profile = load_profile(name)
    return replace(profile, monitoring=replace(profile.monitoring, **monitoring))


def test_a_parent_leaves_out_a_child_until_that_is_given_a_freed_counter():
    node = SimulatedNode(variant("amd-abmc", counted_groups=3), start=False)
    fs, tid = node.kernel, node.threads.spawn()
    for path in ("early", "g", "g/mon_groups/m"):
        fs.mkdir(path)
    fs.write("g/tasks", f"{tid}\n")
    fs.write("g/mon_groups/m/tasks", f"{tid}\n")

    def after_a_second():
        node.threads.run(tid, 1)
        node.now += 1
        return [fs.read(f"{group}/{TOTAL}").strip() for group in ("g", "g/mon_groups/m")]

    fs.rmdir("early")
    assert after_a_second() == ["0", "Unassigned"]
    fs.write("g/mon_groups/m/mbm_L3_assignments", "mbm_total_bytes:*=e\n")
    assert list(map(int, after_a_second())) == pytest.approx([4e9, 4e9], rel=0.01)


def test_a_control_group_on_mpam_has_only_its_own_pmgs():
    fs = SimulatedResctrl(variant("mpam", rmids=64, pmgs=2))
    for path in ("mon_groups/a", "g", "g/mon_groups/a"):
        fs.mkdir(path)
    with pytest.raises(OSError, match="No space") as refusal:
        fs.mkdir("g/mon_groups/b")
    assert refusal.value.errno == errno.ENOSPC


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("amd-abmc", {"counted_groups": 5, "assign_on_mkdir": False, "pmgs": None}),
        ("amd", {"counted_groups": None, "pmgs": None, "running_totals": False}),
        ("mpam", {"rmids": 64, "pmgs": 2, "running_totals": True}),
        ("mpam", {"running_totals": False}),
    ],
)
def test_a_capture_keeps_how_the_node_counts(name, kept):
    node = SimulatedNode(variant(name, **kept), start=False)
    node.now += 1
    captured = parse_profile(render_profile(capture(node.kernel, "n")[0]), "n").monitoring
    assert {key: getattr(captured, key) for key in kept} == kept
