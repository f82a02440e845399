import pytest

from cachelet.daemon import socket_repair
from cachelet.errors import OperationError
from cachelet.runtime.client import AgentClient
from cachelet.runtime.instance import claim
from tests.support.waiting import wait_for


def test_a_socket_and_a_lock_that_were_removed_are_made_again(bench, monkeypatch):
    monkeypatch.setattr(socket_repair, "INTERVAL", 0.05)
    bench.start("classes: {batch: {bandwidth: 30%}}")
    socket = bench.options.socket
    for path in (bench.folder / "agent.sock.lock", socket):
        path.unlink()
    wait_for("the socket", socket.exists)
    with AgentClient(socket, timeout=60) as client:
        assert "cachelet-class-batch" in client.status()["groups"]
    with pytest.raises(OperationError, match="already running"), claim(socket):
        pass
    bench.stop()
    with claim(socket):
        assert not socket.exists()
