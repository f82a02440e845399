"""Whether memory stays flat while pods come and go."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack

from bench import processes
from bench.report import Row
from bench.workload import Pod, workload


def measure(scale: float) -> Iterator[Row]:
    lives, sizes = int(20_000 * scale), []
    with workload() as load, ExitStack() as stack:
        runtime = processes.Runtime(stack)
        flags = ("--resctrl-root", processes.mount(stack), "--cgroup-root", load.root, "--nri-socket", runtime.socket)
        agent = processes.Daemon(stack, *flags, metrics=True)
        runtime.await_plugin()
        running: deque[Pod] = deque()
        pid = load.process(4)
        for life in range(1, lives + 1):
            running.append(pod := load.pod())
            pod.add(pid)
            runtime.start(pod)
            if len(running) > 250:
                runtime.send("stop", oldest := running.popleft())
                oldest.remove()
            if life in (lives // 5, lives):
                agent.await_pods(len(running))
                agent.scrape()
                sizes.append(agent.memory())
    text = f"{sizes[1]:.1f} MiB"
    baseline = f"after {lives // 5:,}: {sizes[0]:.1f} MiB"
    yield Row(f"Resident memory after {lives:,} pod lives", text, baseline, "flat (2 MiB)", sizes[1] - sizes[0] <= 2)
