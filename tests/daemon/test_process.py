"""The agent as systemd and an operator meet it."""

import json
import signal
import socket
import subprocess
import sys
import threading
import urllib.error
import urllib.request

import pytest

from cachelet.hooks import dispatcher
from cachelet.pod import Pod
from tests.support.agent import Agent
from tests.support.waiting import wait_for


def test_the_life_of_the_process_on_a_node_without_resctrl(folder, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(folder / "notify"))
        systemd.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", str(folder / "notify"))
        monkeypatch.setenv("WATCHDOG_USEC", "300000")
        arguments = ("--resctrl-root", folder, "--cgroup-root", folder, "--register-proxy", folder / "hooks")
        with Agent(folder, *arguments, "--log-format", "json", config="") as agent:
            assert [systemd.recv(100), systemd.recv(100)] == [b"READY=1", b"WATCHDOG=1"]

            second = [sys.executable, "-m", "cachelet", "run", "--simulate", "skx", "--socket", agent.socket]
            refused = subprocess.run([*second, "--nri-socket", ""], capture_output=True, text=True, timeout=60)
            assert (refused.returncode, refused.stderr.count("\n"), str(agent.socket) in refused.stderr) == (1, 1, True)

            with agent.client() as client:
                client.run_sandbox(Pod("u", "default", "a\n\x1b[2Jb", annotations={"cachelet.io/cache": "25%"}))
            (entry,) = wait_for("the pod", lambda: agent.status()["pods"]).values()
            assert (entry["state"], entry["reason"]) == ("Degraded", "NoResctrl")
            assert "not mounted" in entry["message"]

            (registration,) = (folder / "hooks").iterdir()
            agent.write_config("onFailure: Fail")
            agent.process.send_signal(signal.SIGHUP)
            wait_for("the new policy", lambda: json.loads(registration.read_text())["failure-policy"] == "Fail")
            assert agent.stop() == 0
            assert json.loads(registration.read_text())["failure-policy"] == "Ignore"
    lines = [json.loads(line) for line in agent.log.read_text().splitlines()]
    assert any(line["message"].startswith("default/a\n\x1b[2Jb: Degraded") for line in lines)


def test_healthz_fails_when_the_control_loop_is_stuck(bench, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    bench.start(metrics_address=address)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url = "http://{}:{}/healthz".format(*address)
    assert direct.open(url).read() == b"ok\n"

    monkeypatch.setattr(dispatcher, "STUCK_AFTER", 0)
    entered, released = threading.Event(), threading.Event()
    bench.tap.before = lambda *_: (entered.set(), released.wait(60))
    bench.nri.run_sandbox(bench.pod("web", cache="25%"))
    assert entered.wait(60)
    with pytest.raises(urllib.error.HTTPError) as failure:
        direct.open(url)
    released.set()
    assert (failure.value.code, b"resctrl hook is stuck" in failure.value.read()) == (503, True)
