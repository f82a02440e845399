import os
import threading

import pytest

from cachelet.control.cgroups import Cgroups, threads_of

UID = "0a1b2c3d-1111-2222-3333-444455556666"
SLICE = f"kubepods-burstable-pod{UID.replace('-', '_')}.slice"
SYSTEMD = f"kubepods.slice/kubepods-burstable.slice/{SLICE}"
CGROUPFS = f"kubepods/burstable/pod{UID}"


@pytest.mark.parametrize("hierarchy", ["", "cpu,cpuacct"])
@pytest.mark.parametrize(
    ("folder", "parent"),
    [
        (CGROUPFS, f"/{CGROUPFS}"),
        (CGROUPFS, ""),
        (f"kubepods/pod{UID}", ""),
        (SYSTEMD, SLICE),
        (SYSTEMD, f"/{SYSTEMD}"),
        (SYSTEMD, ""),
        (f"kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod{UID.replace('-', '_')}.slice", ""),
    ],
)
def test_a_pods_folder_is_found_under_both_versions_and_drivers(tmp_path, hierarchy, folder, parent):
    (tmp_path / hierarchy / folder).mkdir(parents=True)
    assert Cgroups(tmp_path).find(UID, parent) == str(tmp_path / hierarchy / folder)


@pytest.mark.parametrize(
    "parent",
    [
        "/",
        "/system.slice",
        "system.slice",
        "/kubepods",
        f"/../outside/pod{UID}",
        f"/link/pod{UID}",
        "/a\0b",
        "x" * 9000,
    ],
)
def test_a_parent_never_leads_out_of_the_tree_or_to_others_threads(tmp_path, parent):
    for folder in ("root/system.slice", "root/kubepods", f"outside/pod{UID}"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "root/link").symlink_to(tmp_path / "outside")
    assert Cgroups(tmp_path / "root").find(UID, parent) is None


def test_threads_of_nested_cgroups_count_and_dead_ids_and_zero_do_not(tmp_path):
    nested = tmp_path / CGROUPFS / "container" / "vm" / "vcpus"
    nested.mkdir(parents=True)
    (nested.parent / "tasks").write_text("0\n4194305\n")
    (nested / "cgroup.threads").write_text(f"{threading.get_native_id()}\n")
    (tmp_path / CGROUPFS / "cgroup.procs").write_text(f"{os.getppid()}\n")
    assert Cgroups(tmp_path).pod_threads(UID, "") == {threading.get_native_id(), *threads_of(os.getppid())}
