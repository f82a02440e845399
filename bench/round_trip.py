"""The StartContainer round trip, against a no-op plugin in Go under the same driver."""

import subprocess
import time
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median

from bench import processes
from bench.report import Row, ms, percentile
from bench.workload import workload

_RUNC_THREADS = 7
_BETWEEN_EVENTS = 0.03  # about what containerd takes for each step of a pod's start


def _without_resctrl_time(trips: list[tuple[int, int]], calls: bytes) -> list[float]:
    times = array("q", calls)
    intervals = sorted(zip(times[::2], times[1::2], strict=True))
    own = []
    for began, ended in trips:
        inside, reached = 0, began
        for start, end in intervals[max(0, bisect_left(intervals, (began,)) - 1) : bisect_left(intervals, (ended,))]:
            inside += max(0, min(end, ended) - max(start, reached))
            reached = max(reached, end)
        own.append((ended - began - inside) / 1e9)
    return own


def measure(scale: float) -> Iterator[Row]:
    with workload() as pods, ExitStack() as stack:
        runtimes = {resident: processes.Runtime(stack) for resident in (0, 250, 2500)}
        processes.launch(stack, processes.GO_PROGRAMS / "noop", runtimes[0].socket, stderr=subprocess.DEVNULL)
        flags = ("--simulate", processes.PROFILE, "--cgroup-root", pods.root, "--nri-socket")
        agents = {
            n: processes.Daemon(stack, *flags, runtimes[n].socket, module="bench.timed_agent") for n in (250, 2500)
        }
        residents = [pods.pod() for _ in range(2500)]
        for resident, runtime in runtimes.items():
            runtime.await_plugin()
            for pod in residents[:resident]:
                runtime.send("run", pod)
        for resident, agent in agents.items():
            agent.await_pods(resident)

        pause, init = pods.process(1), pods.process(_RUNC_THREADS)
        trips: dict[int, list[tuple[int, int]]] = {resident: [] for resident in runtimes}
        for _ in range(max(3, int(500 * scale))):
            for resident, runtime in runtimes.items():
                pod = pods.pod()
                pod.add(pause)
                runtime.send("run", pod, pause)
                time.sleep(_BETWEEN_EVENTS)
                runtime.send("create", pod)
                pod.add(init)
                time.sleep(_BETWEEN_EVENTS)
                trips[resident].append(runtime.send("start", pod, init))
                runtime.send("stop", pod)
                time.sleep(2 * _BETWEEN_EVENTS)  # The agent releases the threads before they are used again.
                pods.remove_from_pod(pause)
                pods.remove_from_pod(init)
                pod.remove()

        own = {0: _without_resctrl_time(trips[0], b"")}
        for resident, agent in agents.items():
            assert agent.status()["counters"]["writes"] > len(trips[resident]), "no thread was placed"
            agent.process.terminate()
            agent.process.wait()
            own[resident] = _without_resctrl_time(trips[resident], (agent.folder / "calls").read_bytes())

    text = {n: f"{ms(median(times))}, p99 {ms(percentile(times, 99))}" for n, times in own.items()}
    overhead, growth = median(own[250]) / median(own[0]), median(own[2500]) / median(own[250])
    figure = "StartContainer round trip"
    yield Row(f"{figure}, 250 pods", f"{text[250]}: {overhead:.2f}x", f"no-op Go plugin: {text[0]}")
    yield Row(f"{figure}, 2,500 pods", f"{text[2500]}: {growth:.2f}x", f"250 pods: {text[250]}", "1.5x", growth <= 1.5)
