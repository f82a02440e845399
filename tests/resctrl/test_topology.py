import pytest

from cachelet.resctrl.real import RealResctrl
from cachelet.resctrl.sysfs import read_topology


def write_cache(root, cpu, index, **files):
    folder = root / f"cpu{cpu}/cache/index{index}"
    folder.mkdir(parents=True)
    (folder.parent / "uevent").touch()
    for name, value in files.items():
        (folder / name).write_text(f"{value}\n")


@pytest.fixture
def sysfs(tmp_path):
    """The L3 is index2, its ids have a gap, SMT siblings are far apart, and CPU 3 is offline."""
    (tmp_path / "online").write_text("0-2\n")
    (tmp_path / "cpu3").mkdir()
    for cpu, domain, shared in (0, 0, "0,2"), (1, 16, "1"), (2, 0, "0,2"):
        write_cache(tmp_path, cpu, 1, level=2, id=cpu, shared_cpu_list=cpu)
        write_cache(tmp_path, cpu, 2, level=3, id=domain, shared_cpu_list=shared)
        write_cache(tmp_path, cpu, 3, level=4, id=0, shared_cpu_list="0-2")
    return tmp_path


def test_cpus_are_grouped_by_the_id_of_their_level_3_cache(sysfs):
    assert read_topology(str(sysfs)) == {0: {0, 2}, 16: {1}}


@pytest.mark.parametrize("missing", ["online", "cpu1/cache/index2/id", "cpu1/cache/index2/shared_cpu_list"])
def test_a_topology_with_a_hole_is_unknown(sysfs, missing):
    (sysfs / missing).unlink()
    assert read_topology(str(sysfs)) == {}


def test_a_copied_tree_does_not_get_the_topology_of_this_machine(tmp_path):
    assert RealResctrl(tmp_path).topology() == {}
