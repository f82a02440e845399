"""The agent's CPU for one pod's whole life, on a node of 250 pods and on one of 2,500, which take turns."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median

from bench import processes
from bench.report import Row, cpu_seconds, ms
from bench.workload import Workload, workload

_RESIDENT = (250, 2500)
_LIVES_PER_TURN = 10
_SETTLE = 1.5  # seconds for the last pod's background work
_TARGET = 2


def _live(load: Workload, runtime: processes.Runtime, pause: int, init: int) -> None:
    pod = load.pod()
    pod.add(pause)
    runtime.send("run", pod, pause)
    runtime.send("create", pod)
    pod.add(init)
    runtime.send("start", pod, init)
    for pid in (pause, init):
        load.remove_from_pod(pid)
    runtime.send("stop", pod)
    time.sleep(0.3)  # Otherwise the agent would plan this pod's end and the next one's start together.
    pod.remove()


def measure(scale: float) -> Iterator[Row]:
    with workload() as load, ExitStack() as stack:
        residents, nodes = [load.pod() for _ in range(max(_RESIDENT))], {}
        for count in _RESIDENT:
            runtime, root = processes.Runtime(stack), processes.mount(stack)
            flags = ("--resctrl-root", root, "--cgroup-root", load.root, "--nri-socket", runtime.socket)
            agent = processes.Daemon(stack, *flags)
            runtime.await_plugin()
            for pod in residents[:count]:
                runtime.send("run", pod)
            agent.await_pods(count)
            nodes[count] = runtime, agent

        pause, init = load.process(1), load.process(7)
        writes = {count: agent.status()["counters"]["writes"] for count, (_, agent) in nodes.items()}
        times: dict[int, list[float]] = {count: [] for count in nodes}
        for _ in range(max(3, int(15 * scale))):
            for count, (runtime, agent) in nodes.items():
                before = cpu_seconds(agent.process.pid)
                for _ in range(_LIVES_PER_TURN):
                    _live(load, runtime, pause, init)
                time.sleep(_SETTLE)
                times[count].append((cpu_seconds(agent.process.pid) - before) / _LIVES_PER_TURN)
        for count, (_, agent) in nodes.items():
            agent.await_pods(count)
            written = agent.status()["counters"]["writes"] - writes[count]
            assert written >= _LIVES_PER_TURN * len(times[count]), "no thread was placed"

    few, many = (median(times[count]) for count in _RESIDENT)
    text = f"{ms(many)}: {many / few:.1f}x"
    yield Row("CPU for one pod's life, 2,500 pods", text, f"250 pods: {ms(few)}", f"{_TARGET}x", many / few <= _TARGET)
