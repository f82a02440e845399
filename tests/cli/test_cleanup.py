"""`cachelet cleanup`, on the simulator. tests/lab has it after a real agent, and with real links."""

import errno
from dataclasses import replace

import psutil
import pytest

from cachelet.control.default_group import DefaultGroupBackup
from cachelet.resctrl.hardware import discover
from cachelet.resctrl.tree import read_tree
from cachelet.runtime import registration
from cachelet.runtime.instance import claim
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.profiles import load_profile
from cachelet.sim.spec import simulate
from cachelet.tools.debug import process

BEFORE = {"L3": {0: 0x3FF, 1: 0x3FF}}


@pytest.fixture
def kernel(monkeypatch, tmp_path):
    """A simulated resctrl, as an agent on `tmp_path/s` and another tool have left it."""
    kernel = simulate("skx")
    for group in ("COS1", "COS1/mon_groups/theirs", "mon_groups/also-theirs"):
        kernel.mkdir(group)
    for group in ("cachelet-shared-1", "cachelet-shared-1/mon_groups/cachelet-a", "mon_groups/cachelet-b"):
        kernel.mkdir(group)
    DefaultGroupBackup(tmp_path / "s").save(BEFORE, discover(kernel))
    kernel.write("schemata", "L3:0=3f8;1=3f8\nMB:0=90\n")
    registration.register(tmp_path / "proxy", tmp_path / "s", fail=False)
    monkeypatch.setattr("cachelet.tools.cleanup.RealResctrl", lambda _: kernel)
    return kernel


@pytest.fixture
def cleanup(cachelet, tmp_path):
    places = "--resctrl-root", tmp_path / "sys/fs/resctrl", "--proxy-dir", tmp_path / "proxy"
    return lambda *options: cachelet("cleanup", *places, "--keep-network", *options)


def files(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def test_no_limit_is_restored_on_a_kernel_that_rounds(cleanup, monkeypatch, tmp_path):
    skx = load_profile("skx")
    kernel = SimulatedResctrl(replace(skx, mb=replace(skx.mb, rounds_mibps=True)), ["mba_MBps"])
    DefaultGroupBackup(tmp_path / "s").save({"MB": {0: 4294967295, 1: 4294967295}}, discover(kernel))
    kernel.write("schemata", "MB:0=2000;1=2000\n")
    monkeypatch.setattr("cachelet.tools.cleanup.RealResctrl", lambda _: kernel)
    assert cleanup().code == 0
    assert "MB:0=4294967290;1=4294967290" in kernel.read("schemata")


def test_only_what_is_ours_goes_and_the_default_group_is_restored(cleanup, kernel, tmp_path):
    assert cleanup().code == 0
    tree = read_tree(kernel)
    assert {name: group.monitors for name, group in tree.items()} == {"": {"also-theirs"}, "COS1": {"theirs"}}
    assert tree[""].schemata == {**BEFORE, "MB": {0: 90, 1: 100}}
    assert files(tmp_path) == []
    assert cleanup() == (0, "Nothing of cachelet's is on this node.\n", "")


def test_a_dry_run_changes_nothing_and_predicts_the_real_one(cleanup, kernel, tmp_path):
    before = read_tree(kernel), files(tmp_path)
    predicted = cleanup("--dry-run", "-o", "json").json["actions"]
    assert "would restore the default group to L3=3ff\n" in cleanup("--dry-run").out
    assert (read_tree(kernel), files(tmp_path)) == before
    assert cleanup("-o", "json").json["actions"] == predicted


def test_it_refuses_while_the_daemon_runs_or_another_tool_has_the_lock(cleanup, kernel, tmp_path, monkeypatch):
    monkeypatch.setattr("cachelet.tools.cleanup._LOCK_TIMEOUT", 0)
    before = read_tree(kernel)
    with claim(tmp_path / "s"):
        assert "stop it first" in cleanup().error_line(1)
    with kernel.lock():
        assert "holds the lock" in cleanup().error_line(1)
    assert read_tree(kernel) == before


def test_a_failed_step_keeps_the_saved_schemata_and_does_not_stop_the_rest(cleanup, kernel, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    with monkeypatch.context() as patch:
        patch.setattr(kernel, "write", refuse)
        result = cleanup()
    assert (result.code, "1 of 4 steps failed" in result.err) == (1, True)
    assert cleanup() == (0, "restored the default group to L3=3ff\n", "")


def test_a_damaged_file_is_reported_and_kept(cleanup, kernel, tmp_path):
    (saved := tmp_path / "s.default-group.json").write_text("{")
    result = cleanup()
    assert (result.code, f"{saved} is unusable" in result.out, saved.exists()) == (1, True, True)


def test_a_node_without_resctrl_is_fine_and_another_daemons_registration_stays(cleanup, tmp_path):
    registration.register(tmp_path / "proxy", tmp_path / "other", fail=False)
    assert (cleanup().code, files(tmp_path)) == (0, ["cachelet.json"])


def test_debug_pods_that_outlived_their_daemon_are_stopped(cleanup, cachelet, daemon, tmp_path):
    cachelet("debug", "start", "web")
    started = daemon.runtime.find("default/web")
    assert process.is_running(started.pid, started.cgroup)
    daemon.socket.with_name(f"{daemon.socket.name}.pods").rename(tmp_path / "s.pods")
    assert cleanup("--socket", tmp_path / "s").out == "stopped the debug pod default/web\n"
    assert not psutil.pid_exists(started.pid)
