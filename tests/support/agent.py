"""The agent as a subprocess: `with Agent(folder, "--simulate", "skx", config="qos: {}") as agent: ...`"""

import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

from cachelet.errors import OperationError
from cachelet.runtime.client import AgentClient
from tests.support.logs import show_on_failure
from tests.support.waiting import wait_for

_START_TIMEOUT = 180.0  # Under emulation, on a busy machine, the imports alone take over a minute.


class Agent:
    """Keeps its socket, config and log in `folder`, whose path must be short enough for a unix socket.

    It connects to no runtime unless given `nri_socket`. As a context manager it is serving, and is ended afterwards.
    """

    def __init__(
        self, folder: Path, *arguments: str | Path, config: str | None = None, nri_socket: Path | None = None
    ) -> None:
        self.socket = folder / "cachelet.sock"
        self.config = folder / "config.yaml"
        self.log = folder / "cachelet.log"
        self._arguments = [*arguments, "--socket", self.socket, "--nri-socket", nri_socket or folder / "no-nri.sock"]
        self._has_runtime = nri_socket is not None
        self._process: subprocess.Popen[bytes] | None = None
        if config is not None:
            self.write_config(config)
            self._arguments += ["--config", self.config]
        show_on_failure(self.log)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def process(self) -> subprocess.Popen[bytes]:
        assert self._process, "the agent is not running"
        return self._process

    def start(self) -> None:
        """Returns once it serves and, if it has a runtime, has that runtime's whole list of pods."""
        with self.log.open("ab") as log:
            command = [sys.executable, "-m", "cachelet", "run", "--log-level", "debug", *self._arguments]
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        wait_for("the agent to serve", self._serves, _START_TIMEOUT)
        if self._has_runtime:
            self.wait_for_runtime()

    def _serves(self) -> bool:
        assert self.process.poll() is None, f"the agent exited with {self.process.returncode}:\n{self.log.read_text()}"
        try:
            self.status()
        except OperationError:
            return False
        return True

    def wait_for_runtime(self) -> None:
        def synchronized() -> bool:
            status = self.status()
            return status["sources"].get("nri", {}).get("connected") and status["complete"]

        wait_for("the agent to synchronize with the runtime", synchronized)

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        code = self.process.wait(60)
        self._process = None
        return code

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def client(self) -> AgentClient:
        return AgentClient(self.socket, timeout=60)

    def status(self) -> dict[str, Any]:
        with self.client() as client:
            return client.status()

    def write_config(self, text: str) -> None:
        """Replaces the config in one step. `text` is YAML, without `apiVersion` and `kind`."""
        new = self.config.with_suffix(".new")
        new.write_text(f"apiVersion: cachelet.io/v1alpha1\nkind: AgentConfig\n{text}\n")
        new.replace(self.config)

    def reload(self, text: str) -> None:
        self.write_config(text)
        self.process.send_signal(signal.SIGHUP)
