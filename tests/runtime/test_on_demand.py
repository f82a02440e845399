"""The gRPC server runs only while it has clients."""

import os
import select
import socket as sockets
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext

import pytest

from cachelet.errors import OperationError
from cachelet.pod import Source
from cachelet.runtime import on_demand, socket_file
from cachelet.runtime.client import AgentClient
from cachelet.runtime.proxy import ProxyHooks
from cachelet.runtime.reporter import Reporter
from cachelet.runtime.server import HookServer
from tests.support.waiting import wait_until_equal


class Socket(on_demand.OnDemand):
    def __init__(self, folder, recorder, **options):
        self.path, self.history, self.failures = folder / "agent.sock", [], []
        self.server = HookServer(ProxyHooks(Reporter(Source.GRPC, recorder)), dict, bool)
        super().__init__(self.path, self.serve, **options)

    @contextmanager
    def serve(self, folder):
        if self.failures:
            raise self.failures.pop()
        with self.server.serving(folder) as address:
            self.history.append("up")
            yield address
        self.history.append("down")

    def ask(self):
        with AgentClient(self.path) as client:
            assert client.status() == {}


@pytest.fixture
def socket(request, folder, recorder, monkeypatch):
    monkeypatch.setattr(on_demand, "LINGER", 0)
    socket = Socket(folder, recorder, always=getattr(request, "param", False))
    socket.start()
    yield socket
    socket.stop()


def test_it_starts_for_a_client_stops_after_it_and_starts_again(socket):
    socket_file.knock(socket.path)
    assert socket.history == []
    for number in (1, 2, 3):
        socket.ask()
        wait_until_equal(lambda: socket.history, ["up", "down"] * number)
    assert os.listdir(socket.path.parent) == ["agent.sock"]


def test_a_client_that_stays_connected_keeps_it_running(socket):
    with AgentClient(socket.path) as proxy:
        for _ in range(5):
            assert proxy.status() == {}
            socket.ask()
        assert socket.history == ["up"]


def test_no_call_is_lost_to_a_server_that_is_just_stopping(socket):
    for _ in range(30):
        socket.ask()


@pytest.mark.parametrize("socket", [True], indirect=True)
def test_for_the_runtime_proxy_it_always_runs(socket):
    assert socket.history == ["up"]
    for _ in range(5):
        socket.ask()
    assert socket.history == ["up"]


def test_a_server_that_cannot_start_costs_one_call(socket, caplog):
    socket.failures.append(OSError("no room"))
    with pytest.raises(OperationError, match="look at its log"):
        socket.ask()
    assert "no room" in caplog.text
    socket.ask()


def test_the_daemon_loads_neither_grpcio_nor_pyroute2_unasked(folder):
    script = """
import sys
from pathlib import Path
import cachelet.cli.main
from cachelet.daemon.agent import Agent, Options

agent = Agent(Options(simulate="skx", socket=Path("s").absolute(), cgroup_root=Path("."), nri_socket=Path("nri")))
agent.run(agent.loop.stop)
print(sorted({"grpc", "pyroute2"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True) == "[]\n"


def test_a_reply_arrives_whole_though_the_client_writes_to_a_server_that_has_closed(folder):
    """As when the daemon stops during a call, and the client acknowledges the reply's first part."""
    reply = bytes(1 << 20)
    with sockets.socket(sockets.AF_UNIX) as listener, sockets.socket(sockets.AF_UNIX) as client:
        listener.bind(address := str(folder / "server"))
        listener.listen()
        relay = on_demand.OnDemand(folder / "agent.sock", lambda _: nullcontext(address))
        relay.start()
        client.connect(str(folder / "agent.sock"))
        client.sendall(b"call")
        with listener.accept()[0] as server:
            server.recv(4)
            server.setblocking(False)
            sent = 0
            while select.select([], [server], [], 0.2)[1]:  # until the relay holds some of it
                sent += server.send(reply)
        client.sendall(b"ack")
        time.sleep(0.1)
        received = sum(map(len, iter(lambda: client.recv(len(reply)), b"")))
        relay.stop()
    assert received == sent
