"""The folder beside the socket is emptied, damaged, full or read-only."""

import errno
import json
import os
import shutil

import pytest

from cachelet.tools import cleanup
from tests.support.node import Killed, SimulatedNode, pod

EXCLUSIVE = "exclusive: {max: 6ways}"
BACKUP = "cachelet.default-group.json"
THRESHOLD = "info/L3_MON/max_threshold_occupancy"


def exclusive(uid, ways):
    return pod(uid, cache=f"{ways}ways", exclusive="true")


def saved(schemata, version=1):
    return json.dumps({"version": version, "schemata": schemata, "bandwidthUnit": "percent"})


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state"


@pytest.fixture
def clean_up(folder, monkeypatch):
    def run(node, dry_run=False):
        monkeypatch.setattr(cleanup, "RealResctrl", lambda _: node.kernel)
        places = folder / "resctrl", folder / "cachelet.sock", folder / "proxy"
        return list(cleanup.clean_up(*places, dry_run=dry_run, keep_network=True))

    return run


@pytest.mark.parametrize("machine", ["skx", "amd", "spr:cdp"])
@pytest.mark.parametrize(
    "damage",
    [None, "", "{", "[" * 100_000, saved("L3:0=0\n"), saved("L3:0=ffffff\n"), saved(7), saved("L3:0=f\n", version=2)],
    ids=["removed", "empty", "cut", "nested", "no-ways", "too-wide", "number", "newer"],
)
def test_the_default_group_is_worked_out_from_the_tree_and_never_narrowed_twice(machine, damage, folder):
    node = SimulatedNode(machine, EXCLUSIVE, folder)
    untouched = node.values("")
    node.run(exclusive("a", 3))
    for _ in range(3):
        node.stop()
        (folder / BACKUP).unlink() if damage is None else (folder / BACKUP).write_text(damage)
        node.tap.operations.clear()
        node.start()
        assert node.tap.operations == []
    node.end("a")
    assert (node.values(""), list(folder.iterdir())) == (untouched, [])


@pytest.mark.parametrize("own", ["3ff", "7f0", "1f", "f8"])
def test_a_default_group_that_the_operator_narrowed_stays_narrow(own, folder):
    node = SimulatedNode("skx", EXCLUSIVE, folder, start=False)
    node.kernel.write("schemata", f"L3:0={own};1={own}\n")
    node.start()
    node.run(exclusive("a", 3))
    node.stop()
    (folder / BACKUP).unlink()
    node.tap.operations.clear()
    node.start()
    assert node.tap.operations == []
    node.end("a")
    assert (node.tree()[""].schemata["L3"][0] ^ int(own, 16)).bit_count() <= 2  # Scaling lost a way at either end.


def test_lines_that_the_config_set_are_lifted_when_the_key_goes(folder):
    node = SimulatedNode("skx", f"{EXCLUSIVE}\ndefault: {{cache: 50%, bandwidth: 50%}}", folder)
    node.run(exclusive("a", 3))
    node.stop()
    (folder / BACKUP).unlink()
    node.start()
    node.configure("")
    assert node.values("") == "L3=7ff MB=100"


def test_a_line_that_had_the_configs_value_all_along_keeps_it(folder):
    node = SimulatedNode("skx", "default: {bandwidth: 50%}", folder, start=False)
    node.kernel.write("schemata", "MB:0=50;1=50\n")
    node.start()
    node.run(pod("a", cache="25%"))
    node.restart()
    node.configure("")
    assert node.values("") == "L3=7ff MB=50"


def test_a_running_agent_writes_the_file_again(folder):
    node = SimulatedNode("skx", EXCLUSIVE, folder)
    node.run(exclusive("a", 3))
    shutil.rmtree(folder)
    node.wait(11)
    assert json.loads((folder / BACKUP).read_text())["schemata"] == "L3:0=7ff;1=7ff\n"


@pytest.mark.parametrize("damage", [None, "{"])
def test_cleanup_restores_the_default_group_without_the_file(damage, folder, clean_up):
    node = SimulatedNode("skx", EXCLUSIVE, folder)
    node.run(exclusive("a", 2), exclusive("b", 1))
    node.stop()
    (folder / BACKUP).unlink() if damage is None else (folder / BACKUP).write_text(damage)
    before = list(folder.iterdir())
    predicted = clean_up(node, dry_run=True)
    assert list(folder.iterdir()) == before
    assert clean_up(node) == predicted
    assert (node.values(""), node.groups(), list(folder.iterdir())) == ("L3=7ff MB=100", [], [])


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
@pytest.mark.parametrize("file_exists", [False, True])
def test_a_folder_that_takes_no_write_is_named_and_costs_no_pod_anything(code, file_exists, folder, monkeypatch):
    def refuse(*_, **__):
        raise OSError(code, os.strerror(code))

    node = SimulatedNode("skx", EXCLUSIVE, folder)
    if file_exists:
        node.run(exclusive("a", 3))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", refuse)
        if file_exists:
            patch.setattr(os, "unlink", refuse)
            node.end("a")
        else:
            node.run(exclusive("a", 3))
            assert (node.outcome("a"), list(folder.iterdir())) == ("Applied", [])
        for uid in "xyz":
            node.run(pod(uid))
            node.end(uid)
        (problem,) = node.status.node().problems
        assert f"{folder / BACKUP}: {os.strerror(code)}" in problem
        assert (node.tree()[""].monitors, node.values("")) == (set(), f"L3={'7ff' if file_exists else '7f8'} MB=100")
    node.wait(11)
    assert (node.status.node().problems, (folder / BACKUP).exists()) == ((), not file_exists)


def with_raised_threshold(folder, then):
    """The kernel says that all free RMIDs are in limbo. `then` is called just after the agent raised the threshold."""
    node = SimulatedNode("skx", folder=folder)
    usual = node.kernel.read(THRESHOLD)
    node.tap.fail(errno.EBUSY, lambda name, *_: name == "mkdir" and node.kernel.read(THRESHOLD) == usual)
    node.tap.after = lambda name, path, *_: path == THRESHOLD and then()
    try:
        node.run(pod("a", cache="25%"))
    except Killed:
        node.hook = None
    node.tap.heal()
    node.tap.after = lambda *_: None
    assert node.kernel.read(THRESHOLD) != usual
    return node, usual


@pytest.mark.parametrize("by", ["a start", "cleanup"])
def test_a_threshold_that_a_kill_left_raised_is_restored(by, folder, clean_up):
    def kill():
        raise Killed

    node, usual = with_raised_threshold(folder, kill)
    clean_up(node) if by == "cleanup" else node.start()
    node.wait(3)
    assert (node.kernel.read(THRESHOLD), list(folder.iterdir())) == (usual, [])


def test_restoring_the_threshold_is_retried(folder):
    node, usual = with_raised_threshold(folder, lambda: None)
    node.tap.fail(errno.EMFILE, lambda name, path, *_: path == THRESHOLD)
    node.wait(5)
    node.tap.heal()
    node.wait(5)
    assert (node.kernel.read(THRESHOLD), list(folder.iterdir())) == (usual, [])
