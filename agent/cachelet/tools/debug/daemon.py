"""Running the real agent on a thread of this process, with a simulated resctrl and a temporary folder."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from cachelet.daemon.agent import Agent
from cachelet.daemon.options import Options
from cachelet.errors import OperationError
from cachelet.runtime.client import AgentClient
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.spec import simulate
from cachelet.tools.debug.pods import DebugRuntime

_MAX_TEMP_PATH = 70  # A socket's path may have 107 bytes, and the rest is for our folder and the socket's name.


class SimulatedDaemon(NamedTuple):
    kernel: SimulatedResctrl
    runtime: DebugRuntime
    socket: Path


@contextmanager
def simulated_daemon(profile: str, config: str = "") -> Iterator[SimulatedDaemon]:
    kernel = simulate(profile)
    base = None if len(tempfile.gettempdirb()) <= _MAX_TEMP_PATH else "/tmp"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cachelet-", dir=base)))
        (folder / "config.yaml").write_text(config, encoding="utf-8")
        options = Options(
            config=folder / "config.yaml",
            simulate=profile,
            cgroup_root=folder / "cgroup",
            socket=folder / "agent.sock",
            nri_socket=None,
        )
        agent, thread = Agent(options, kernel), stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(agent.loop.stop)
        ready: Future[None] = Future()
        ended = thread.submit(agent.run, lambda: ready.set_result(None))
        if ended in wait([ready, ended], return_when=FIRST_COMPLETED).done:
            ended.result()
        runtime = DebugRuntime(stack.enter_context(AgentClient(options.socket)), options.socket, detach=False)
        stack.callback(_stop_pods, runtime)
        yield SimulatedDaemon(kernel, runtime, options.socket)


def _stop_pods(runtime: DebugRuntime) -> None:
    for pod in runtime.pods().values():
        with suppress(OperationError):
            runtime.stop(pod)
