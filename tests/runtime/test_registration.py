import json
from pathlib import Path

import pytest

from cachelet.errors import OperationError
from cachelet.runtime import registration
from cachelet.runtime.registration import register, unregister

SOCKET = Path("/run/cachelet/cachelet.sock")
HOOKS = [
    "PreRunPodSandbox",
    "PostStopPodSandbox",
    "PreCreateContainer",
    "PreStartContainer",
    "PostStartContainer",
]


@pytest.mark.parametrize(("fail", "policy", "hooks"), [(False, "Ignore", HOOKS), (True, "Fail", HOOKS[1:])])
def test_the_file_that_the_proxy_reads(tmp_path, fail, policy, hooks):
    register(tmp_path / "hookserver.d", SOCKET, fail)
    [file] = (tmp_path / "hookserver.d").iterdir()
    assert file.name.endswith("json")
    expected = {"remote-endpoint": str(SOCKET), "failure-policy": policy, "runtime-hooks": hooks}
    assert json.loads(file.read_text()) == expected


def test_the_file_is_replaced_whole_and_only_if_it_differs(tmp_path):
    register(tmp_path, SOCKET, fail=False)
    [file] = tmp_path.iterdir()
    with file.open() as reader:
        first = file.stat().st_ino
        register(tmp_path, SOCKET, fail=False)
        assert file.stat().st_ino == first
        register(tmp_path, SOCKET, fail=True)
        assert json.load(reader)["failure-policy"] == "Ignore"
    assert json.loads(file.read_text())["failure-policy"] == "Fail"


def test_unregister_removes_only_our_file(tmp_path):
    (tmp_path / "koordlet.json").touch()
    register(tmp_path, SOCKET, fail=False)
    assert [unregister(tmp_path), unregister(tmp_path)] == [True, False]
    assert [file.name for file in tmp_path.iterdir()] == ["koordlet.json"]


def test_a_failing_registration_says_ignore_for_a_while_before_it_is_removed(tmp_path, monkeypatch):
    register(tmp_path, SOCKET, fail=True)
    [file], seen = tmp_path.iterdir(), []
    monkeypatch.setattr(registration.time, "sleep", lambda _: seen.append(json.loads(file.read_text())))
    assert unregister(tmp_path)
    assert [(each["failure-policy"], each["remote-endpoint"]) for each in seen] == [("Ignore", str(SOCKET))]
    assert not file.exists()


@pytest.mark.parametrize("text", ["", "[]", "{}"])
def test_a_damaged_registration_is_removed(tmp_path, text):
    (tmp_path / "cachelet.json").write_text(text)
    assert unregister(tmp_path)


def test_a_folder_that_cannot_be_written_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OperationError, match="cannot register"):
        register(tmp_path / "file", SOCKET, fail=False)
