"""Whatever the kernel makes of a bandwidth, no limit stays no limit, and rounding is neither an error nor drift."""

import re
from dataclasses import replace

import pytest

from cachelet.planner.layout import Cap
from cachelet.sim.profiles import load_profile
from tests.support.node import SimulatedNode, pod

SKX, MPAM = load_profile("skx"), load_profile("mpam")
EXACT = replace(SKX, options=("mba_MBps",))
ROUNDING = replace(EXACT, mb=replace(SKX.mb, rounds_mibps=True))
GUARD = "guard: {capacity: 100GB/s, throttle: [{class: batch}]}"


def mpam(bits, minimum, step):
    return replace(MPAM, mb=replace(MPAM.mb, minimum=minimum, step=step, fraction_bits=bits))


THREE_BITS, FOUR_BITS, FIVE_BITS = mpam(3, 13, 13), mpam(4, 6, 7), mpam(5, 3, 4)
# Each has an amount, what the kernel then shows, and what it shows for no limit.
MACHINES = pytest.mark.parametrize(
    ("profile", "amount", "limited", "unlimited"),
    [
        pytest.param(EXACT, "2GB/s", 1907, 4294967295, id="mba_MBps"),
        pytest.param(ROUNDING, "2GB/s", 1910, 4294967290, id="mba_MBps, rounding"),
        pytest.param(THREE_BITS, "70%", 75, 100, id="3 bits"),
        pytest.param(FOUR_BITS, "35%", 38, 100, id="4 bits"),
        pytest.param(FIVE_BITS, "20%", 19, 100, id="5 bits"),
    ],
)


def bandwidth(node, group):
    """Read from the kernel's text, as the agent's parser takes several numbers for no limit."""
    line = re.search(r"\bMB:(.*)", node.kernel.read(f"{group}/schemata".lstrip("/")))[1]
    (value,) = {int(entry.partition("=")[2]) for entry in line.split(";")}
    return value


@MACHINES
def test_a_limit_that_is_removed_leaves_none(profile, amount, limited, unlimited):
    node = SimulatedNode(profile, f"default: {{bandwidth: {amount}}}\nclasses: {{batch: {{bandwidth: {amount}}}}}")
    groups = ["", "cachelet-class-batch"]
    assert [bandwidth(node, group) for group in groups] == [limited] * 2
    seen = []
    node.tap.after = lambda *_: seen.extend(bandwidth(node, group) for group in groups)
    node.configure("classes: {batch: {cache: 50%}}")
    assert [bandwidth(node, group) for group in groups] == [unlimited] * 2
    assert min(seen) >= limited
    node.tap.operations.clear()
    node.sweep()
    node.restart()
    assert (node.tap.operations, node.status.node().problems) == ([], ())


@MACHINES
def test_a_rounded_limit_is_applied_and_not_written_again(profile, amount, limited, unlimited, tmp_path):
    config = f"default: {{bandwidth: {amount}}}\nclasses: {{batch: {{bandwidth: {amount}}}}}"
    node = SimulatedNode(profile, config, tmp_path)
    node.run(pod("own", bandwidth=amount, cache="25%"), pod("classed", class_="batch"))
    for disturb in node.sweep, node.restart, node.sweep:
        node.tap.operations.clear()
        disturb()
        assert node.tap.operations == []
        for uid in "own", "classed":
            assert (node.report(uid).outcome.state, bandwidth(node, node.group_of(uid))) == ("Applied", limited)


@MACHINES
def test_a_default_limit_is_lifted_although_its_backup_was_lost(profile, amount, limited, unlimited, tmp_path):
    node = SimulatedNode(profile, f"default: {{bandwidth: {amount}}}", tmp_path)
    node.run(pod("a"))
    node.stop()
    (tmp_path / "cachelet.default-group.json").unlink()
    node.start()
    node.configure("")
    assert bandwidth(node, "") == unlimited


@pytest.mark.parametrize("profile", [THREE_BITS, FOUR_BITS, FIVE_BITS], ids=["3 bits", "4 bits", "5 bits"])
def test_another_tools_default_limit_comes_back_as_it_was(profile):
    for percent in range(15, 90, 4):
        node = SimulatedNode(profile, start=False)
        node.kernel.write("schemata", f"MB:0={percent};1={percent}\n")
        theirs = bandwidth(node, "")
        node.start()
        node.configure("default: {bandwidth: 1%}")
        node.configure("")
        assert (bandwidth(node, ""), node.status.node().problems) == (theirs, ())


def test_a_small_edit_and_a_small_drift_are_still_written():
    node = SimulatedNode(EXACT, "default: {bandwidth: 1000MiB/s}\nclasses: {batch: {bandwidth: 1000MiB/s}}")
    node.restart()
    node.configure("default: {bandwidth: 995MiB/s}\nclasses: {batch: {bandwidth: 995MiB/s}}")
    assert (bandwidth(node, ""), bandwidth(node, "cachelet-class-batch")) == (995, 995)
    node.kernel.write("cachelet-class-batch/schemata", "MB:0=1000;1=1000\n")
    node.wait(1)
    assert bandwidth(node, "cachelet-class-batch") == 995


@MACHINES
def test_a_cap_is_set_and_lifted(profile, amount, limited, unlimited):
    node = SimulatedNode(profile, "classes: {batch: {cache: 50%}}\n" + GUARD)
    node.run(pod("a", class_="batch"))
    value = {1907: 1907, 1910: 1907, 75: 78, 38: 35, 19: 20}[limited]
    for caps, expected in ((Cap("batch", {0: value, 1: value}),), limited), ((), unlimited):
        node.hook.manager.set_caps(caps)
        node.wait()
        assert (node.outcome("a"), bandwidth(node, node.group_of("a"))) == ("Applied", expected)
        assert node.counters["errors"] == 0


def test_a_limit_that_reads_back_lower_is_not_taken_for_a_cap():
    node = SimulatedNode(FIVE_BITS, "classes: {batch: {bandwidth: 20%}}\n" + GUARD)
    node.run(pod("a", class_="batch"))
    node.restart()
    assert node.layout.caps == ()
