"""Requests are put together here from Koordinator's field numbers, without our own schema."""

import os
import socket
import stat
import threading
from dataclasses import replace

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from cachelet.errors import InputError, OperationError
from cachelet.pod import Container, Source
from cachelet.runtime import socket_file
from cachelet.runtime.client import AgentClient, Refused
from cachelet.runtime.proxy import MAX_WAITING, ProxyHooks
from cachelet.runtime.reporter import Reporter
from cachelet.runtime.server import HookServer
from tests.runtime.recorder import UID, WEB
from tests.support.waiting import PATIENCE, wait_for


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, dict):
        return b"".join(field(number, field(1, key) + field(2, text)) for key, text in value.items())
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def message(fields):
    return b"".join(field(number, value) for number, value in fields.items())


RESOURCES = message({1: 100_000, 6: "0-3"})
REPLY = field(3, WEB.cgroup_parent)


def sandbox(pod=WEB):
    """The proxy leaves out the sandbox's attempt, so it is always 0."""
    meta = message({1: pod.name, 2: pod.uid, 3: pod.namespace})
    return message({1: meta, 2: "runc", 3: pod.labels, 4: pod.annotations, 5: pod.cgroup_parent, 7: RESOURCES})


def container(pod=WEB, restarts=0):
    meta = message({1: pod.name, 2: pod.uid, 3: pod.namespace})
    own = {2: message({1: "main", 2: restarts, 3: "id"}), 3: {"own": "annotation"}, 4: RESOURCES, 9: {"PATH": "/bin"}}
    return message({1: meta, 5: RESOURCES, 6: pod.annotations, 7: pod.labels, 8: pod.cgroup_parent} | own)


def make_server(path, recorder, status=dict, healthy=bool):
    return HookServer(path, ProxyHooks(Reporter(Source.GRPC, recorder)), status, healthy)


class ServerAndChannel:
    def __init__(self, path, recorder):
        self.path = path
        self.status = lambda: {"pods": {}}
        self.healthy = lambda: True
        self.server = make_server(path, recorder, lambda: self.status(), lambda: self.healthy())
        self.channel = grpc.insecure_channel(f"unix:{path}", [("grpc.use_local_subchannel_pool", 1)])

    def begin(self, hook, request):
        call = self.channel.unary_unary(f"/runtime.v1alpha1.RuntimeHookService/{hook}Hook")
        return call.future(request, timeout=PATIENCE)

    def call(self, hook, request):
        reply = self.begin(hook, request).result()
        assert reply in (b"", REPLY), "anything else would change the runtime's request"


@pytest.fixture
def unstarted(folder, recorder):
    daemon = ServerAndChannel(folder / "agent.sock", recorder)
    yield daemon
    daemon.channel.close()
    daemon.server.stop()


@pytest.fixture
def daemon(unstarted):
    unstarted.server.start()
    return unstarted


@pytest.fixture
def release():
    release = threading.Event()
    yield release
    release.set()


@pytest.mark.parametrize("uid", [UID, "0123456789abcdef0123456789abcdef"], ids=["uuid", "static pod"])
def test_a_pods_whole_life(daemon, recorder, uid):
    pod = replace(WEB, uid=uid)
    main = replace(pod, containers=(Container("main", ("id",)),))
    for hook, request, events in [
        ("PreRunPodSandbox", sandbox(pod), [("running", pod, [])]),
        ("PreCreateContainer", container(pod), [("creating", main)]),
        ("PreStartContainer", container(pod), [("running", main, [])]),
        ("PostStartContainer", container(pod), [("starting", main, [])]),
        ("PreUpdateContainerResources", container(pod), []),
        ("PostStopContainer", container(pod), []),
        ("PreCreateContainer", container(pod, restarts=1), [("creating", replace(main, started=True))]),
        ("PostStopPodSandbox", sandbox(pod), [("stopped", uid)]),
        ("PostStartContainer", container(pod), [("starting", main, []), ("stopped", uid)]),
        ("PostStopContainer", container(pod), []),
        ("PreUpdateContainerResources", container(pod), []),
    ]:
        daemon.call(hook, request)
        assert recorder.take() == events, hook
    assert recorder.sources == {Source.GRPC}


def test_a_stop_during_a_waiting_hook_is_reported_last(daemon, recorder, release):
    waiting = threading.Event()
    recorder.before = lambda kind: kind == "starting" and (waiting.set(), release.wait())
    start = daemon.begin("PostStartContainer", container())
    assert waiting.wait(PATIENCE)
    daemon.call("PostStopPodSandbox", sandbox())
    release.set()
    start.result()
    assert recorder.kinds()[-2:] == ["starting", "stopped"]


@pytest.mark.parametrize("uid", ["", "../elsewhere"])
def test_an_unsafe_uid_is_ignored_with_one_warning(daemon, recorder, caplog, uid):
    pod = replace(WEB, uid=uid)
    daemon.call("PreRunPodSandbox", sandbox(pod))
    daemon.call("PreCreateContainer", container(pod))
    daemon.call("PostStopPodSandbox", sandbox(pod))
    assert recorder.take() == []
    assert caplog.text.count("ignoring the pod") == 1


def test_an_exception_in_the_agent_is_logged_and_fails_nothing(daemon, recorder, caplog):
    recorder.before = lambda kind: 1 / 0
    daemon.call("PreRunPodSandbox", sandbox())
    daemon.call("PreCreateContainer", container())
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [ZeroDivisionError] * 2


def test_waiting_hooks_never_queue_behind_each_other(daemon, recorder, release):
    waiting = []
    recorder.before = lambda kind: kind == "starting" and (waiting.append(kind), release.wait())
    burst = [daemon.begin("PostStartContainer", container()) for _ in range(MAX_WAITING)]
    wait_for("all of the burst to be served at once", lambda: len(waiting) == MAX_WAITING)
    daemon.call("PostStartContainer", container())
    assert recorder.kinds() == ["running"]
    release.set()
    assert [call.result() for call in burst] == [REPLY] * MAX_WAITING


def test_stuck_status_and_health_calls_do_not_hold_up_a_hook(daemon, release):
    daemon.healthy = release.wait
    daemon.status = lambda: {"late": release.wait()}
    stuck = [
        daemon.channel.unary_unary(method).future(b"")
        for method in ("/cachelet.v1alpha1.AgentService/GetStatus", "/grpc.health.v1.Health/Check")
        for _ in range(MAX_WAITING + 32)
    ]
    daemon.call("PreRunPodSandbox", sandbox())
    assert not any(call.done() for call in stuck)
    release.set()
    assert all(call.result() for call in stuck)


def test_health_follows_the_daemon(daemon):
    check = health_pb2_grpc.HealthStub(daemon.channel).Check
    assert check(health_pb2.HealthCheckRequest()).status == health_pb2.HealthCheckResponse.SERVING
    daemon.healthy = lambda: False
    assert check(health_pb2.HealthCheckRequest()).status == health_pb2.HealthCheckResponse.NOT_SERVING
    with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
        check(health_pb2.HealthCheckRequest(service="other"))


def test_the_socket_is_never_open_to_others(folder):
    path, modes = folder / "agent.sock", []

    def bind(address):
        listener.bind(address)
        os.chmod(address, 0o777)  # as under umask 0
        modes.append((stat.S_IMODE(os.stat(os.path.dirname(address)).st_mode), path.exists()))

    with socket.socket(socket.AF_UNIX) as listener, socket_file.published(path, bind):
        assert modes == [(0o700, False)]
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_stale_socket_is_replaced_and_stop_leaves_nothing(unstarted, folder):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(unstarted.path))
    unstarted.server.start()
    unstarted.call("PreRunPodSandbox", sandbox())
    assert {path.name: path.stat().st_mode for path in folder.iterdir()} == {"agent.sock": stat.S_IFSOCK | 0o600}
    unstarted.server.stop()
    assert list(folder.iterdir()) == []


def test_a_call_in_progress_is_answered_though_the_server_stops(daemon, recorder, release):
    waiting = threading.Event()
    recorder.before = lambda kind: (waiting.set(), release.wait())
    call = daemon.begin("PostStartContainer", container())
    assert waiting.wait(PATIENCE)
    stopping = threading.Thread(target=daemon.server.stop)
    stopping.start()
    wait_for("the server to stop listening", lambda: not accepts_connections(daemon.path))
    release.set()
    assert call.result() == REPLY
    stopping.join()


def accepts_connections(path):
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(path)) == 0


def test_a_file_in_the_sockets_place_is_kept(unstarted):
    unstarted.path.write_text("precious")
    with pytest.raises(InputError, match="not a socket"):
        unstarted.server.start()
    unstarted.server.stop()
    assert unstarted.path.read_text() == "precious"


def test_a_socket_that_is_in_use_is_kept(daemon, recorder):
    with pytest.raises(OperationError, match="another program listens"):
        make_server(daemon.path, recorder).start()
    daemon.call("PreRunPodSandbox", sandbox())


def test_any_path_that_fits_a_socket_works_and_a_longer_one_is_explained(folder, recorder):
    path = folder / "a b?#%41".ljust(104 - len(str(folder)), "x") / "s"
    server = make_server(path, recorder)
    server.start()
    with AgentClient(path) as client:
        assert client.status() == {}
    server.stop()
    with pytest.raises(InputError, match="may have 107 bytes, and this has 108"):
        make_server(path.with_name("ss"), recorder).start()


def test_the_client_makes_the_proxys_calls_for_a_pods_life(daemon, recorder):
    with AgentClient(daemon.path) as client:
        for _ in range(2):
            client.run_sandbox(WEB)
            client.create_container(WEB)
            client.start_container(WEB)
            client.stop_sandbox(WEB)
            running = ("running", WEB, [])
            main = replace(WEB, containers=(Container("main"),))
            started = [("creating", main), ("running", main, []), ("starting", main, [])]
            assert recorder.take() == [running, *started, ("stopped", UID)]


@pytest.mark.parametrize(
    ("reason", "received"),
    [("no free slot", "no free slot"), ("a\nb\udc80", r"a\nb\udc80"), ("é" * 20_000, "é" * 1024)],
    ids=["plain", "unprintable", "long"],
)
def test_a_refusal_fails_the_container_and_not_the_sandbox(daemon, recorder, reason, received):
    recorder.refusal = reason
    with AgentClient(daemon.path) as client:
        client.run_sandbox(WEB)
        with pytest.raises(Refused) as raised:
            client.create_container(WEB)
    assert str(raised.value) == received


def test_a_status_of_several_mib_arrives(daemon):
    document = {"pods": {f"default/{number}": "x" * 6000 for number in range(1000)}}
    daemon.status = lambda: document
    with AgentClient(daemon.path) as client:
        assert client.status() == document


def test_a_status_that_fails_is_explained(daemon):
    daemon.status = lambda: 1 / 0
    with AgentClient(daemon.path) as client, pytest.raises(OperationError, match="ZeroDivisionError; look at its log"):
        client.status()


def test_the_client_explains_an_absent_daemon_and_finds_it_once_it_runs(unstarted):
    with AgentClient(unstarted.path) as client:
        with pytest.raises(OperationError, match="no such socket; start `cachelet run`"):
            client.status()
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(str(unstarted.path))
        with pytest.raises(OperationError, match="nothing listens there"):
            client.status()
        unstarted.server.start()
        assert client.status() == {"pods": {}}


def test_the_client_explains_a_silent_daemon(folder):
    with socket.socket(socket.AF_UNIX) as silent, AgentClient(folder / "s", timeout=0.05) as client:
        silent.bind(str(folder / "s"))
        silent.listen()
        with pytest.raises(OperationError, match=r"did not answer within 0\.05 s"):
            client.status()


def test_the_client_explains_a_socket_that_is_not_ours(daemon):
    daemon.path.chmod(0)
    user = os.geteuid()
    with AgentClient(daemon.path) as client:
        os.seteuid(user or 65534)  # root may open anything
        try:
            with pytest.raises(OperationError, match=r"permission denied.*sudo"):
                client.status()
        finally:
            os.seteuid(user)
