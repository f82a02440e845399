"""gRPC clients that send too much or stall."""

import socket
import threading
from contextlib import ExitStack

import grpc
import pytest

from cachelet.runtime import server
from tests.runtime.recorder import WEB
from tests.runtime.test_hook_server import ServerAndChannel, container, field, sandbox
from tests.support.waiting import PATIENCE


@pytest.fixture
def daemon(folder, recorder, monkeypatch, request):
    for name, value in getattr(request, "param", {}).items():
        monkeypatch.setattr(server, name, value)
    daemon = ServerAndChannel(folder / "agent.sock", recorder)
    daemon.server.start()
    yield daemon
    daemon.channel.close()
    daemon.server.stop()


def with_limits(**limits):
    return pytest.mark.parametrize("daemon", [limits], ids=[""], indirect=True)


@pytest.mark.parametrize(
    ("hook", "request_of"),
    [("PreRunPodSandbox", sandbox), ("PreCreateContainer", container), ("PreUpdateContainerResources", container)],
)
def test_a_reply_has_the_cgroup_parent_which_the_proxys_docker_mode_would_erase(daemon, hook, request_of):
    assert daemon.begin(hook, request_of()).result() == field(3, WEB.cgroup_parent)


def test_a_message_over_16_mib_is_refused(daemon, recorder):
    error = daemon.begin("PreRunPodSandbox", sandbox() + field(15, b"a" * (16 << 20))).exception()
    assert (error.code(), recorder.take()) == (grpc.StatusCode.RESOURCE_EXHAUSTED, [])
    assert "16777216" in error.details()


@with_limits(REQUEST_SECONDS=0.5, _HOOK_THREADS=2)
def test_calls_that_never_send_their_request_give_their_threads_back(daemon, caplog):
    done = threading.Event()
    call = daemon.channel.stream_unary("/runtime.v1alpha1.RuntimeHookService/PreRunPodSandboxHook")
    try:
        stalled = [call.future(iter(done.wait, True), timeout=PATIENCE) for _ in range(3)]
        assert {each.exception().code() for each in stalled} == {grpc.StatusCode.CANCELLED}
    finally:
        done.set()
    assert "limit of 0.5 s" in caplog.text
    daemon.call("PreRunPodSandbox", sandbox())


@with_limits(MAX_CALLS=4)
def test_calls_beyond_the_limit_are_refused_and_not_queued(daemon):
    release, finished = threading.Event(), threading.Event()
    daemon.status = lambda: {"late": release.wait(PATIENCE)}
    calls = [daemon.channel.unary_unary("/cachelet.v1alpha1.AgentService/GetStatus").future(b"") for _ in range(5)]
    for call in calls:
        call.add_done_callback(lambda _: finished.set())
    finished.wait(PATIENCE)
    release.set()
    assert [call.code() for call in calls if call.exception()] == [grpc.StatusCode.RESOURCE_EXHAUSTED]


def is_greeted(link):
    try:
        return bool(link.recv(1))
    except ConnectionResetError:
        return False


@with_limits(MAX_CONNECTIONS=4, REQUEST_SECONDS=3600)
def test_connections_beyond_the_limit_are_closed(daemon):
    with ExitStack() as stack:
        greeted = []
        for _ in range(8):
            link = stack.enter_context(socket.socket(socket.AF_UNIX))
            link.settimeout(PATIENCE)
            link.connect(str(daemon.path))
            greeted.append(is_greeted(link))
    assert greeted == [True] * 4 + [False] * 4


@with_limits(REQUEST_SECONDS=0.2)
def test_a_connection_that_never_speaks_is_closed(daemon):
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(PATIENCE)
        link.connect(str(daemon.path))
        while link.recv(4096):
            pass
