"""What one namespace can cost a node, on a real API server and containerd. Runs under hack/lab/isolate."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from bench import processes
from bench.report import Row, cpu_seconds, ms
from cachelet.kube.api import Api
from tests.lab import simulated
from tests.support import tenant
from tests.support.cluster import KUBECONFIG, NODE, Cluster
from tests.support.containerd import NRI_SOCKET, Containerd
from tests.support.waiting import wait_for

_FLOODS = {
    "the costliest valid annotation": tenant.costliest_valid,
    "16,000 entries and an alias": tenant.aliases,
    "a value of 250 kB": tenant.large_value,
    "12,500 keys": tenant.many_keys,
}
_CHART_LIMIT = 256  # MiB
_WAITED, _STARTS = "hook_duration_seconds_sum start", "hook_duration_seconds_count start"


def _start_agent(stack: ExitStack) -> processes.Daemon:
    (config := processes.temporary_folder(stack) / "config.yaml").write_text(tenant.CONFIG)
    flags = ("--nri-socket", NRI_SOCKET, "--kubeconfig", KUBECONFIG, "--node-name", NODE, "--config", config)
    agent = processes.Daemon(stack, *flags, metrics=True)
    wait_for("both sources", lambda: all(map(agent.scrape().get, ("source_connected nri", "source_connected api"))))
    return agent


def _peak_memory(agent: processes.Daemon) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{agent.process.pid}/status").read_text())[0]) / 1024


def _start_neighbours(agent: processes.Daemon, containerd: Containerd, count: int) -> tuple[str, bool]:
    """Returns how they fared, and whether that is as it must be."""
    before = agent.scrape()
    confined = sum(tenant.starts_confined(containerd) for _ in range(count))
    refused = sum(tenant.forbidden_is_refused(containerd) for _ in range(count))
    after = agent.scrape()
    waited, starts, late = (after[key] - before[key] for key in (_WAITED, _STARTS, "hook_missed_deadlines_total"))
    text = f"{confined} and {refused} of {count}, {late:.0f} late; mean wait {ms(waited / starts)}"
    return text, confined == refused == count and not late


def measure(scale: float) -> Iterator[Row]:
    with Cluster() as cluster, Containerd() as containerd, simulated.mounted("skx"), ExitStack() as stack:
        tenant.prepare(cluster)
        api, count = Api(KUBECONFIG), max(3, int(40 * scale))
        pods = [tenant.create_pods(api, f"edited-{n}", 1, tenant.costliest_valid(n))[0] for n in range(70)]
        agent = _start_agent(stack)
        quiet, _ = _start_neighbours(agent, containerd, count)
        for name, annotations in _FLOODS.items():
            began, cpu = time.monotonic(), cpu_seconds(agent.process.pid)
            with tenant.flood(api, pods, annotations) as edits:
                wait_for("an edit of each pod", lambda edits=edits: len(edits) > len(pods), 200)
                early, early_edits = agent.memory(), len(edits)
                text, met = _start_neighbours(agent, containerd, count)
            took = time.monotonic() - began
            load = f"{len(edits) / took:.0f} edits a second, {(cpu_seconds(agent.process.pid) - cpu) / took:.0%} CPU"
            yield Row(f"Confined and refused under {name} ({load})", text, f"no edits: {quiet}", "all", met)
            late, baseline = agent.memory(), f"after {early_edits:,}: {early:.1f} MiB"
            yield Row(
                f"Memory after {len(edits):,} of them", f"{late:.1f} MiB", baseline, "flat (8 MiB)", late - early <= 8
            )
        stack.close()
        peak = _peak_memory(_start_agent(stack))
        figure = f"Peak memory of a start with {len(pods)} pods of 12,500 keys"
        yield Row(figure, f"{peak:.1f} MiB", "", f"{_CHART_LIMIT} MiB", peak <= _CHART_LIMIT)
