"""An agent starts from the last config that it accepted when the current one is bad."""

import hashlib
import json

import pytest

from cachelet.daemon import options
from cachelet.errors import InputError
from cachelet.kube.publisher import resctrl_node_status
from cachelet.monitor.agent_metrics import agent_metrics
from cachelet.reload.live_config import LiveConfig
from cachelet.status.store import StatusStore
from cachelet.tools.cleanup import clean_up
from cachelet.tools.doctor.checks import DoctorOptions, run_checks
from tests.support.waiting import wait_for

GOOD = "classes: {batch: {bandwidth: 30%}}"
TOO_MANY = f"classes: {{{', '.join(f'c{n}: {{}}' for n in range(8))}}}"


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def restart(bench, text):
    bench.stop()
    bench.tap.operations.clear()
    bench.start(text)


@pytest.mark.parametrize(
    ("bad", "says"), [("clases: {}", "unknown key"), (TOO_MANY, "need 8"), ("{", "not valid YAML")]
)
def test_a_start_with_a_bad_config_changes_nothing_and_is_reported_everywhere(bench, caplog, bad, says):
    bench.start(GOOD)
    for _ in range(2):
        restart(bench, bad)
        assert (bench.tap.operations, bench.groups()) == ([], ["cachelet-class-batch"])
    status = bench.agent.store.node()
    published, metrics = resctrl_node_status(status), {m.name: m.samples for m in agent_metrics(status)}
    findings = run_checks(DoctorOptions(bench.folder, bench.options.socket, bench.nri.socket_path))
    for lines in (
        status.problems,
        published.problems,
        [record.message for record in caplog.records if record.levelname == "ERROR"],
        [finding.message for finding in findings if finding.level == "problem"],
    ):
        assert any(says in line and "started from the last accepted config" in line for line in lines)
    assert (status.config.restored, metrics["cachelet_config_accepted"][0].value) == (True, 0)
    assert published.config_hash == metrics["cachelet_config_info"][0].labels["hash"] == digest(GOOD)

    bench.config.write_text(mended := "classes: {other: {}}")
    wait_for("the mended config", lambda: bench.groups() == ["cachelet-class-other"])
    config = bench.agent.store.node().config
    assert (config.error, config.restored, config.hash) == ("", False, digest(mended))
    restart(bench, bad)
    assert bench.groups() == ["cachelet-class-other"]


@pytest.fixture
def start(folder):
    def start(text, name="config.yaml", labels={}, **more):  # noqa: B006
        (folder / name).unlink() if text is None else (folder / name).write_text(text)
        live = LiveConfig(folder / name, labels, StatusStore([]), saved_beside=folder / "s.sock", **more)
        live.save()
        return live

    return start


def test_a_file_that_is_missing_at_the_start_is_loaded_when_it_appears(start, folder):
    start(GOOD)
    live = start(None)
    assert (list(live.config.classes), "No such file" in live.error) == (["batch"], True)
    (folder / "config.yaml").write_text("{}")
    live.poll(), live.poll()
    assert (list(live.config.classes), live.error) == ([], "")


@pytest.mark.parametrize("change", [{"version": 2}, {"text": "newKey: 1"}, {"text": 7}, {"path": "/another.yaml"}])
def test_without_a_usable_copy_of_that_file_a_bad_config_still_ends_the_start(start, folder, change):
    start(GOOD)
    saved = folder / "s.config.json"
    saved.write_text(json.dumps(json.loads(saved.read_text()) | change))
    with pytest.raises(InputError, match="clases"):
        start("clases: {}")


@pytest.mark.parametrize(("pool", "classes"), [("small", ["batch"]), ("large", ["big"])])
def test_a_config_that_depends_on_labels_is_judged_once_they_are_known(start, pool, classes):
    def check(config, last):
        if "big" in config.classes and not config.fail:
            raise InputError("too many")

    start(GOOD)
    text = "classes: {big: {}}\nnodes: [{selector: {matchLabels: {pool: large}}, onFailure: Fail}]"
    start(text, labels=None, check_at_start=check)  # It ends before it knows its labels, and must have saved nothing.
    live = start(text, labels=None, check_at_start=check)
    live.set_labels({"pool": pool})
    assert (list(live.config.classes), list(start("{").config.classes)) == (classes, classes)


def test_the_hash_is_the_files_whichever_entry_of_nodes_applies_and_follows_a_comment(start, folder):
    text = "nodes: [{selector: {matchLabels: {pool: a}}, onFailure: Fail}]"
    assert {start(text, labels={"pool": pool}).hash for pool in "ab"} == {digest(text)}
    live = start(text)
    (folder / "config.yaml").write_text(text := f"{text} # why")
    live.reload()
    assert live.hash == digest(text)


def test_a_copy_that_cannot_be_written_is_reported_and_written_later(bench):
    (saved := bench.folder / "agent.config.json").mkdir()
    bench.start(GOOD)
    assert bench.agent.store.node().problems == (f"cannot write {saved}: Is a directory",)
    saved.rmdir()
    bench.agent.loop.submit(bench.agent.config.poll)
    wait_for("the copy", lambda: saved.is_file() and not bench.agent.store.node().problems)


@pytest.mark.parametrize("persistent", [False, True])
def test_cleanup_removes_the_copy_also_from_the_folder_that_outlasts_a_reboot(bench, monkeypatch, persistent):
    monkeypatch.setattr(options, "DEFAULT_SOCKET", bench.options.socket)
    monkeypatch.setattr(options, "PERSISTENT_FOLDER", kept := bench.folder / "var-lib")
    if persistent:
        kept.mkdir()
    bench.start(GOOD)
    bench.stop()
    assert list(bench.folder.rglob("*.config.json")) == [(kept if persistent else bench.folder) / "agent.config.json"]
    root = bench.folder / "sys/fs/resctrl"
    assert len(list(clean_up(root, bench.options.socket, bench.folder, dry_run=False, keep_network=True))) == 1
    assert not list(bench.folder.rglob("*.config.json"))
