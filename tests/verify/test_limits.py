"""The limits that are tried on each kind of machine."""

import pytest

from cachelet.resctrl.hardware import discover
from cachelet.resctrl.tree import read_tree
from cachelet.sim.spec import simulate
from cachelet.tools.verify.limits import bandwidth_limits, narrow_masks, wide_masks


@pytest.mark.parametrize(
    ("profile", "full_speed", "values"),
    [
        ("skx", 20e9, [10, 20, 30, 50, 70]),
        ("amd", 20e9, [16, 32, 48, 80, 112]),
        ("amd", 0.4e9, [1, 2]),
        ("amd", 0.1e9, []),
        ("skx:mba_MBps", 1000 << 20, [100, 200, 300, 500, 700]),
    ],
)
def test_limits_in_bytes_are_shares_of_what_the_work_achieves(profile, full_speed, values):
    bandwidth = discover(simulate(profile)).bandwidth
    assert list(bandwidth_limits(bandwidth, full_speed).values()) == values


def test_the_work_stays_out_of_exclusive_ways():
    kernel = simulate("skx")
    kernel.mkdir("cachelet-exclusive-a")
    kernel.write("cachelet-exclusive-a/schemata", "L3:0=7;1=7ff\n")
    kernel.write("schemata", "L3:0=7f8\n")
    kernel.mkdir("cachelet.verify")
    hardware = discover(kernel)
    wide = wide_masks(hardware, read_tree(kernel))
    assert (wide, narrow_masks(hardware, wide)) == ({"L3": {0: 0x7F8, 1: 0x7FF}}, {"L3": {0: 0x8, 1: 0x1}})
