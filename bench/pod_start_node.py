"""One side of `pod_start`: a containerd that reads its requests from stdin. It runs under hack/lab/isolate."""

import sys
import time
from contextlib import ExitStack

from bench import processes
from tests.support.containerd import NRI_SOCKET, Containerd
from tests.support.waiting import wait_for

_REQUEST = {"cachelet.io/cache": "25%", "cachelet.io/bandwidth": "50%"}


def _time_a_pod(containerd: Containerd) -> float:
    began = time.perf_counter()
    pod = containerd.run_pod("bench", _REQUEST, host_network=False)
    containerd.run_container(pod)
    took = time.perf_counter() - began
    containerd.remove_pod(pod)
    return took


def main() -> None:
    with Containerd() as containerd, ExitStack() as plugin:
        agent, pods = None, 0
        for request in map(str.strip, sys.stdin):
            if request == "pod":
                pods += 1
                print(_time_a_pod(containerd), flush=True)
                continue
            if agent:
                series = agent.scrape()
                assert series["hook_duration_seconds_count start"] > pods, "the plugin was not asked"
                assert series["resctrl_writes_total"] > 4 * pods
                assert not series["hook_missed_deadlines_total"]
            plugin.close()
            agent, pods = None, 0
            if request == "with":
                flags = ("--simulate", processes.PROFILE, "--nri-socket", NRI_SOCKET)
                agent = processes.Daemon(plugin, *flags, module="bench.agent_without_fork_scan", metrics=True)
                wait_for("the plugin", lambda agent=agent: agent.scrape().get("source_connected nri"))
            print(_time_a_pod(containerd), flush=True)  # a warm-up


if __name__ == "__main__":
    main()
