import pytest

from cachelet.reload import watch as config_watch
from cachelet.reload.live_config import LiveConfig
from cachelet.service.loop import EventLoop
from cachelet.status.store import StatusStore
from tests.support.descriptors import no_free_descriptors
from tests.support.waiting import wait_for

BATCH = "classes: {batch: {bandwidth: %d%%}}"


@pytest.fixture(autouse=True)
def eager_polling(monkeypatch):
    monkeypatch.setattr(config_watch, "BUSY_INTERVAL", 0.02)


def limit(bench):
    return bench.client.status()["groups"]["cachelet-class-batch"]["schemata"]["MB"]["0"]


def test_a_configmaps_symlink_swap_is_followed(bench):
    def publish(version, text):
        (bench.folder / version).mkdir()
        (bench.folder / version / "config.yaml").write_text(text)
        (bench.folder / "..data_tmp").symlink_to(version)
        (bench.folder / "..data_tmp").replace(bench.folder / "..data")

    publish("..1", BATCH % 30)
    bench.config.symlink_to("..data/config.yaml")
    bench.start()
    publish("..2", BATCH % 60)
    wait_for("the new limit", lambda: limit(bench) == "60")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("classes: {batch: {bandwith: 10%}}", "classes.batch.bandwith: unknown key; did you mean 'bandwidth'?"),
        (f"classes: {{{', '.join(f'c{n}: {{}}' for n in range(8))}}}", "need 8 control groups, and this node has 7"),
        (None, "No such file"),
    ],
)
def test_a_bad_config_is_refused_whole_and_the_status_says_so(bench, text, says):
    bench.start(BATCH % 30)
    draft = bench.folder / "draft"
    draft.write_text(text or "")
    draft.replace(bench.config) if text else bench.config.unlink()
    error = wait_for("the refusal", lambda: bench.client.status()["config"]["error"])
    assert (error.startswith(str(bench.config)), says in error, limit(bench)) == (True, True, "30")
    bench.config.write_text(BATCH % 40)
    wait_for("the mended config", lambda: not bench.client.status()["config"]["error"] and limit(bench) == "40")


def test_the_switch_to_observe_is_taken_from_a_file_that_has_too_many_classes(bench):
    bench.start(BATCH % 30)
    too_many = f"classes: {{{', '.join(f'c{n}: {{}}' for n in range(8))}}}\n"
    bench.config.write_text(too_many)
    wait_for("the refusal", lambda: bench.client.status()["config"]["error"])
    bench.config.write_text(f"{too_many}mode: Observe")
    wait_for("the limits to go", lambda: list(bench.client.status()["groups"]) == ["/"])
    wait_for("a warning", lambda: "c7" in str(bench.client.status()["problems"]))


def test_a_quiet_folder_is_not_polled_and_an_edit_behind_a_link_is_still_seen(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (real := tmp_path / "elsewhere/real.yaml").write_text(BATCH % 30)
    (link := tmp_path / "config.yaml").symlink_to(real)
    now, looks, live = [0.0], [], LiveConfig(link, {}, StatusStore([]))
    loop = EventLoop(lambda: now[0])
    watch = config_watch.ConfigWatch(link, loop, lambda: looks.append(now[0]) or live.poll())

    def pass_seconds(count):
        for _ in range(count):
            now[0] += 1
            loop.step()

    pass_seconds(20)
    assert looks == [1]
    real.write_text(BATCH % 60)
    pass_seconds(5)
    assert (live.generation, len(looks)) == (2, 3)
    watch.close()


def test_a_half_written_file_is_not_taken(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(BATCH % 30)
    live = LiveConfig(path, {}, StatusStore([]))
    for text in ("", "classes:\n", "classes:\n  other: {}\n"):
        path.write_text(text)
        live.poll()
        assert list(live.config.classes) == ["batch"]
    live.poll()
    assert list(live.config.classes) == ["other"]


def test_the_first_matching_nodes_entry_applies_once_the_labels_are_known(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("nodes: [{selector: {matchLabels: {pool: a}}, monitoring: none}, {selector: {}, onFailure: Fail}]")
    live = LiveConfig(path, None, StatusStore([]))
    assert live.pending
    live.set_labels({"pool": "a"})
    assert (live.pending, live.config.monitoring, live.config.fail) == (False, "none", False)


def test_a_write_that_begins_as_the_file_is_read_is_waited_for(tmp_path, monkeypatch):
    (path := tmp_path / "config.yaml").write_text(BATCH % 30)
    live = LiveConfig(path, {}, StatusStore([]))

    def read_half(path):
        path.write_text("classes:")
        return path.read_text()

    path.write_text(BATCH % 100)
    live.poll()
    with monkeypatch.context() as patch:
        patch.setattr("cachelet.reload.live_config.read_file", read_half)
        assert (live.poll(), live.generation, live.error) == (False, 1, "")
    path.write_text(BATCH % 60)
    live.poll()
    assert (live.poll(), live.generation) == (True, 2)


def test_a_node_with_more_classes_than_slots_takes_them_in_another_order(bench):
    def classes(numbers):
        return f"classes: {{{', '.join(f'c{n}: {{cache: {n + 1}ways}}' for n in numbers)}}}"

    bench.start(classes(range(8)))
    assert "cachelet-class-c7" not in bench.groups()
    bench.config.write_text(classes(reversed(range(8))))
    wait_for("the new order", lambda: sorted(bench.groups()) == [f"cachelet-class-c{n}" for n in range(1, 8)])


def test_a_file_that_could_not_be_read_is_read_again(tmp_path, caplog):
    (path := tmp_path / "config.yaml").write_text(BATCH % 30)
    live = LiveConfig(path, {}, StatusStore([]))
    path.write_text("classes: {other: {}}")
    with no_free_descriptors():
        settled = [live.poll() for _ in range(4)]
    assert (settled, live.error, len(caplog.records)) == ([False] * 4, f"{path}: Too many open files", 1)
    assert (live.poll(), live.error, list(live.config.classes)) == (True, "", ["other"])
