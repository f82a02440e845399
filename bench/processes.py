"""The processes that a benchmark is made of. Each ends with the ExitStack that it was started on."""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psutil

from bench.workload import Pod
from cachelet.runtime.client import AgentClient
from tests.monitor.scraping import free_address, scrape
from tests.support.paths import LAB
from tests.support.waiting import wait_for

PROFILE = "spr"
CONFIG = "classes: {batch: {cache: 0-30%, bandwidth: 30%}}\n"
GO_PROGRAMS = LAB / "bench"
BUSYBOX = LAB / "tools/usr/bin/busybox"  # static, so that an exec of it is cheap


def temporary_folder(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))


def launch(stack: ExitStack, *command: object, **options: Any) -> subprocess.Popen[str]:
    process = stack.enter_context(subprocess.Popen([str(word) for word in command], text=True, **options))
    stack.callback(process.terminate)
    return process


def mount(stack: ExitStack) -> Path:
    """Mounts the simulator in a process of its own, so that its work is not counted as the agent's."""
    folder = temporary_folder(stack)
    command = ("-m", "cachelet", "sim", "mount", "--profile", PROFILE, folder)
    launch(stack, sys.executable, *command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_for("the simulator's mount", (folder / "info").exists)
    return folder


class Runtime:
    """NRI's own Go library, in the container runtime's role."""

    def __init__(self, stack: ExitStack) -> None:
        self.socket = temporary_folder(stack) / "nri.sock"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = launch(stack, GO_PROGRAMS / "driver", self.socket, **pipes)
        wait_for("the driver", self.socket.exists)

    def await_plugin(self) -> None:
        assert self._process.stdout
        assert self._process.stdout.readline() == "ready\n"

    def send(self, event: str, pod: Pod, pid: int = 0) -> tuple[int, int]:
        """Returns when the call began and ended, in nanoseconds."""
        assert self._process.stdout
        print(json.dumps({"event": event, "pod": pod.as_nri(), "pid": pid}), file=self._process.stdin, flush=True)
        began, ended = map(int, self._process.stdout.readline().split())
        return began, ended

    def start(self, pod: Pod) -> None:
        for event in ("run", "create", "start"):
            self.send(event, pod)


class Daemon:
    """`cachelet run`, or a module that wraps it."""

    def __init__(
        self, stack: ExitStack, *flags: object, module: str = "cachelet", metrics: bool = False, config: str = CONFIG
    ) -> None:
        self._address, self._metrics = free_address(), metrics
        flags += ("--metrics-address", "{}:{}".format(*self._address)) if metrics else ()
        self.folder = temporary_folder(stack)
        (config_file := temporary_folder(stack) / "config.yaml").write_text(config)
        self._socket = self.folder / "cachelet.sock"
        command = ("-m", module, "run", "--socket", self._socket, "--config", config_file, *flags)
        self.process = launch(
            stack, sys.executable, *command, stderr=stack.enter_context((self.folder / "log").open("w"))
        )
        wait_for("the agent", self._serves)

    def _serves(self) -> bool:
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return "listening on" in (self.folder / "log").read_text()

    def client(self) -> AgentClient:
        return AgentClient(self._socket, timeout=60)

    def status(self) -> dict[str, Any]:
        with self.client() as client:
            return client.status()

    def scrape(self) -> dict[str, float]:
        return scrape(self._address)

    def memory(self) -> float:
        """Returns the resident memory in MiB."""
        return float(psutil.Process(self.process.pid).memory_info().rss / 2**20)

    def await_pods(self, count: int) -> None:
        def applied() -> float:
            if self._metrics:  # A scrape takes less memory than a status does.
                return self.scrape()["pods Applied"]
            return sum(pod["state"] == "Applied" for pod in self.status()["pods"].values())

        wait_for(f"{count} Applied pods", lambda: applied() == count, 300)
