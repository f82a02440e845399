import pytest

from cachelet.resctrl import schemata
from cachelet.resctrl.hardware import NoResctrl, Unit, discover
from cachelet.resctrl.real import RealResctrl
from cachelet.sim.spec import simulate


@pytest.mark.parametrize(
    ("machine", "slots", "caches", "unit", "per_core"),
    [
        ("skx", 7, ["L3"], Unit.PERCENT, True),
        ("skx-stock", 7, [], Unit.PERCENT, True),
        ("skx:mba_MBps", 7, ["L3"], Unit.MIBPS, False),
        ("spr", 7, ["L3", "L2"], Unit.PERCENT, True),
        ("spr:cdp,cdpl2", 3, ["L3CODE", "L3DATA", "L2CODE", "L2DATA"], Unit.PERCENT, True),
        ("amd", 15, ["L3"], Unit.EIGHTHS, False),
        ("old-kernel", 7, ["L3"], Unit.PERCENT, True),
        ("monitor-only", 0, [], None, None),
    ],
)
def test_hardware_is_read_from_the_tree(machine, slots, caches, unit, per_core):
    hardware = discover(simulate(machine))
    bandwidth = (hardware.bandwidth.unit, hardware.bandwidth.per_core) if hardware.bandwidth else (None, None)
    assert (hardware.slots, [cache.name for cache in hardware.caches], bandwidth) == (slots, caches, (unit, per_core))


def test_amd_is_not_taken_for_percent_after_somebody_wrote_100():
    kernel = simulate("amd")
    kernel.write("schemata", "MB:0=100;1=100;2=100;3=100\n")
    bandwidth = discover(kernel).bandwidth
    assert (bandwidth.unit, bandwidth.maximum) == (Unit.EIGHTHS, 2048)


def test_mpam_counts_percent_for_the_whole_group():
    bandwidth = discover(simulate("mpam")).bandwidth
    assert (bandwidth.unit, bandwidth.step, bandwidth.per_core) == (Unit.PERCENT, 1, False)


def test_a_copied_tree_needs_only_the_essential_files(tmp_path):
    (tmp_path / "info/L3").mkdir(parents=True)
    (tmp_path / "schemata").write_text("L3:0=fff;4=fff\r\n")
    with pytest.raises(NoResctrl, match="num_closids"):
        discover(RealResctrl(tmp_path))
    (tmp_path / "info/L3/num_closids").write_text("16\r\n")
    (cache,) = discover(RealResctrl(tmp_path)).caches
    assert (cache.domains, cache.ways, cache.min_ways, cache.way_bytes) == ((0, 4), 12, 1, {})


def test_schemata_are_read_by_value_and_unknown_lines_passed_over():
    text = "  SMBA:0=2048\n    MB:0= 50;1=0000100\nMBPRI:0=3\n    L3:1=00f;122=fffffff\nL2:uninitialized\n"
    assert schemata.parse(text) == {"MB": {0: 50, 1: 100}, "L3": {1: 0xF, 122: 0xFFFFFFF}}
