"""A runtime whose list of pods does not end, or that stops in the middle of a call."""

import struct
from contextlib import contextmanager, suppress

import pytest

from cachelet.pod import Pod
from cachelet.runtime.generated import nri_pb2 as nri
from cachelet.runtime.nri import plugin as plugin_module
from cachelet.runtime.nri import session
from cachelet.runtime.nri.plugin import NriPlugin
from cachelet.runtime.sandboxes import SandboxIds
from tests.runtime.recorder import WEB
from tests.support.fake_nri import FakeNri
from tests.support.waiting import wait_for


@pytest.fixture
def runtime(folder, recorder):
    plugin = NriPlugin(folder / "nri.sock", recorder)
    with FakeNri(folder / "nri.sock") as runtime:
        plugin.start()
        yield runtime
        plugin.stop()


@contextmanager
def dropped_for(problem, runtime, recorder):
    """The plugin must hang up, say why, and then serve a new connection."""
    with suppress(ConnectionError):
        yield
    wait_for("the reason", lambda: any(problem in detail for _, detail in recorder.links))
    runtime.drop()
    runtime.accept()
    runtime.run_sandbox(WEB)
    assert recorder.kinds()[-2:] == ["synchronize", "running"]


@pytest.mark.parametrize(
    ("chunk", "count", "problem"),
    [
        ({"pods": [nri.PodSandbox(uid="u", annotations={"a": "a" * (2 << 20)})]}, 33, "limit of 64 MiB"),
        ({"pods": [nri.PodSandbox()] * 1000}, 17, "limit of 16384 sandboxes"),
    ],
    ids=["bytes", "sandboxes"],
)
def test_a_split_synchronize_has_a_limit_as_a_whole(runtime, recorder, chunk, count, problem):
    payload = nri.SynchronizeRequest(more=True, **chunk).SerializeToString()
    runtime.accept(synchronize=False)
    with dropped_for(problem, runtime, recorder):
        for _ in range(count):
            runtime.call("Synchronize", payload)


def test_a_synchronize_of_endless_empty_chunks_is_given_up(runtime, recorder, monkeypatch):
    runtime.accept(synchronize=False)
    with dropped_for("limit of 10 chunks", runtime, recorder), monkeypatch.context() as patch:
        patch.setattr(session, "MAX_CHUNKS", 10)
        for _ in range(11):
            runtime.call("Synchronize", nri.SynchronizeRequest(more=True).SerializeToString())


def test_a_runtime_that_does_not_read_its_replies_is_dropped(runtime, recorder, monkeypatch):
    monkeypatch.setattr(plugin_module, "SEND_SECONDS", 0.5)
    runtime.accept()
    empty_call = struct.pack(">II", 1, 10) + struct.pack(">IIBB", 0, 1, 1, 0)
    with dropped_for("did not read our replies for 0.5 s", runtime, recorder):
        runtime.send_bytes(empty_call * 100_000)


def test_only_the_newest_sandboxes_of_a_pod_are_remembered():
    sandboxes = SandboxIds()
    for number in range(100):
        sandboxes.run("uid", str(number))
    assert [sandboxes.stop("uid", str(number)) for number in range(36, 100)] == [False] * 63 + [True]


def test_what_tenants_write_is_dropped_chunk_by_chunk_and_cannot_break_the_link(folder, recorder):
    plugin = NriPlugin(folder / "nri.sock", recorder, reads=("cachelet.io/",))
    labels = {"example.com/large": "a" * (2 << 20)}
    annotations = {f"cachelet.io/k{number}": "" for number in range(400)}
    with FakeNri(folder / "nri.sock") as runtime:
        plugin.start()
        for number in range(33):
            runtime.run_sandbox(Pod(f"uid-{number}", "noisy", f"pod-{number}", labels, annotations))
        runtime.accept(chunks=33)
        plugin.stop()
    [(_, pods)] = recorder.take()
    assert [(pod.labels, pod.annotations, "limit of 320" in pod.over_limit) for pod in pods] == [({}, {}, True)] * 33
