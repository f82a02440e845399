"""A node of 250 pods and 10,000 threads, managed by the agent and the poller at once, each on its own simulator."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack

from bench import poller, processes, repair
from bench.report import Row, cpu_seconds
from bench.workload import workload
from cachelet.daemon.options import DEFAULT_SWEEP_INTERVAL

PODS, THREADS = 250, 40
POLLED = 249  # the profile has no RMID for one more

_EXECS = """
import os, sys, time
rate, seconds, count = float(sys.argv[1]), float(sys.argv[2]), 0
input()
began = time.monotonic()
while (now := time.monotonic()) < began + seconds:
    time.sleep(max(0, began + count / rate - now))
    os.waitpid(os.posix_spawn(sys.argv[3], ["true"], {}), 0)
    count += 1
print(count)
"""


def measure(scale: float) -> Iterator[Row]:
    with workload() as load, ExitStack() as stack:
        pods = [load.pod(THREADS) for _ in range(PODS)]
        ours, theirs, runtime = processes.mount(stack), processes.mount(stack), processes.Runtime(stack)
        flags = ("--resctrl-root", ours, "--cgroup-root", load.root, "--nri-socket", runtime.socket)
        agent = processes.Daemon(stack, *flags, metrics=True)
        runtime.await_plugin()
        for pod in pods:
            runtime.start(pod)
        agent.await_pods(PODS)
        assert agent.status()["execEvents"] == "connector", "run this in the host's namespaces"
        yield _memory(agent)
        cgroups = (pod.folder.parent for pod in pods[:POLLED])
        model = processes.launch(stack, sys.executable, "-m", "bench.poller", theirs, *cgroups, stdout=subprocess.PIPE)
        assert model.stdout
        model.stdout.readline()

        with agent.client() as client:  # The gRPC server polls while a client is connected.
            client.status()
            yield _idle(agent.process.pid, model.pid, DEFAULT_SWEEP_INTERVAL * min(1, scale))

        status = agent.status()["pods"]
        monitored = [p for p in pods[:POLLED] if status[f"default/pod-{p.number}"]["monitoring"]["group"]]
        timers = (
            repair.RepairTimer(
                ours, {p.uid: status[f"default/pod-{p.number}"]["monitoring"]["group"] for p in monitored}
            ),
            repair.RepairTimer(theirs, {p.uid: poller.group_of(p.number) for p in monitored}),
        )
        yield from repair.measure(load, monitored, *timers, samples=max(10, int(1000 * scale)))
        model.terminate()
        time.sleep(15)  # for the sweep that the last drift asked for

        for rate in (1000, 10_000):
            yield _execs(agent.process.pid, rate, 20 * scale)


def _memory(agent: processes.Daemon) -> Row:
    for _ in range(5):
        agent.scrape()
        time.sleep(1)
    rss = agent.memory()
    return Row("Resident memory, 250 pods", f"{rss:.1f} MiB", "", "70 MiB", rss <= 70)


def _idle(agent: int, model: int, seconds: float) -> Row:
    """`seconds` should be the sweep interval, so that exactly one sweep falls inside."""
    before = cpu_seconds(agent), cpu_seconds(model)
    time.sleep(seconds)
    ours, theirs = ((cpu_seconds(pid) - start) / seconds for pid, start in zip((agent, model), before, strict=True))
    return Row(
        "Idle CPU, 250 pods and 10,000 threads, gRPC on",
        f"{ours:.3%} of a core: {ours / theirs:.2f}x",
        f"poller: {theirs:.3%}",
        "0.25%",
        ours <= 0.0025,
    )


def _execs(agent: int, rate: int, seconds: float) -> Row:
    command = [sys.executable, "-IS", "-c", _EXECS, str(rate / 2), str(seconds), str(processes.BUSYBOX)]
    with ExitStack() as stack:
        spawners = [processes.launch(stack, *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(2)]
        before = cpu_seconds(agent)
        for spawner in spawners:
            print(file=spawner.stdin, flush=True)
        done = sum(int(spawner.communicate()[0]) for spawner in spawners) / seconds
    share = (cpu_seconds(agent) - before) / seconds
    met = share <= 0.1 and done >= 950
    return Row(f"CPU during {done:,.0f} execs a second", f"{share:.1%} of a core", "", "10%", met)
