import subprocess
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from cachelet.daemon.agent import Agent
from cachelet.daemon.options import Options
from cachelet.pod import Pod
from cachelet.runtime.client import AgentClient
from cachelet.sim.spec import simulate
from tests.support.fake_nri import FakeNri
from tests.support.node import Tap
from tests.support.waiting import wait_for


class Bench:
    """The whole agent on a thread: real sockets and processes, the simulator, and a plain cgroup tree."""

    def __init__(self, folder):
        self.folder = folder
        self.kernel = simulate("skx")
        self.tap = Tap(self.kernel)
        self.nri = FakeNri(folder / "nri.sock")
        self.config = folder / "config.yaml"
        self.options = Options(
            self.config, cgroup_root=folder / "cgroup", socket=folder / "agent.sock", nri_socket=self.nri.socket_path
        )
        self.options.cgroup_root.mkdir()
        self.client = AgentClient(self.options.socket)
        self.agent = None
        self._processes = []

    def start(self, config=None, accept=True, **options):
        if config is not None or not self.config.exists():
            self.config.write_text(config or "")
        self.agent, ready = Agent(replace(self.options, **options), self.tap), threading.Event()
        self._thread = threading.Thread(target=self.agent.run, args=[ready.set])
        self._thread.start()
        assert ready.wait(60)
        if accept:
            self.nri.accept()

    def stop(self):
        if self.agent:
            self.agent.loop.stop()
            self._thread.join()
            self.nri.drop()
            self.agent = None

    def close(self):
        self.stop()
        self.nri.close()
        self.client.__exit__()
        for process in self._processes:
            process.kill()
            process.wait()

    def pod(self, name, uid=None, **ours):
        annotations = {f"cachelet.io/{key}": value for key, value in ours.items()}
        uid = uid or f"uid-{name}"
        return Pod(uid, "default", name, annotations=annotations, cgroup_parent=f"/kubepods/burstable/pod{uid}")

    def spawn(self, pod=None):
        """A real process, listed in the pod's cgroup if there is a pod."""
        self._processes.append(process := subprocess.Popen(["sleep", "600"]))
        if pod:
            folder = self.cgroup_of(pod) / "main"
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / "cgroup.procs").open("a") as file:
                print(process.pid, file=file)
        return process.pid

    def kill(self, pid):
        [process] = (process for process in self._processes if process.pid == pid)
        process.kill()
        process.wait()

    def cgroup_of(self, pod):
        return self.options.cgroup_root / pod.cgroup_parent.lstrip("/")

    def run(self, pod):
        pid = self.spawn(pod)
        self.nri.run_sandbox(pod)
        self.nri.create_container(pod)
        self.nri.start_container(pod, pid)
        return pid

    def group_of(self, pid):
        return self.kernel.membership(pid).control

    def groups(self):
        return [name for name in self.kernel.folders("") if name.startswith("cachelet-")]

    def entry(self, pod):
        return wait_for(f"{pod.key} in the status", lambda: self.agent.status()["pods"].get(pod.key))


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as name:  # pytest's own are too long for a socket
        yield Path(name)


@pytest.fixture
def bench(folder):
    bench = Bench(folder)
    yield bench
    bench.close()
