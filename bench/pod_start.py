"""A pod's start on real containerd, with and without the plugin. Runs under hack/lab/isolate."""

import math
import random
import time
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import fmean, geometric_mean, stdev

from bench import rig
from bench.report import Row, ms
from tests.support.containerd import NRI_SOCKET, Containerd
from tests.support.waiting import wait_for

_BLOCK = 10  # pods for each start of the agent
_REQUEST = {"cachelet.io/cache": "25%", "cachelet.io/bandwidth": "50%"}


def _block(containerd: Containerd, agent: rig.Daemon | None) -> float:
    times = []
    for _ in range(_BLOCK + 1):
        began = time.perf_counter()
        pod = containerd.run_pod("bench", _REQUEST, host_network=False)
        containerd.run_container(pod)
        times.append(time.perf_counter() - began)
        assert not agent or agent.status()["pods"][pod.key]["threads"]["placed"] > 1
        containerd.remove_pod(pod)
    return geometric_mean(times[1:])  # the first also pays for whatever started or ended before it


def measure(scale: float) -> Iterator[Row]:
    dice, pairs = random.Random(1), []
    with Containerd() as containerd:
        for _ in range(max(3, int(50 * scale))):
            pair = {}
            for with_plugin in dice.sample([True, False], 2):
                with ExitStack() as stack:
                    agent = (
                        rig.Daemon(stack, "--simulate", rig.PROFILE, "--nri-socket", NRI_SOCKET)
                        if with_plugin
                        else None
                    )
                    wait_for("the plugin", lambda agent=agent: not agent or agent.status()["complete"])
                    pair[with_plugin] = _block(containerd, agent)
            pairs.append(pair)
    logs = [math.log(pair[True] / pair[False]) for pair in pairs]
    margin = 2.01 * stdev(logs) / math.sqrt(len(logs))  # Student's t for 95% at 50 pairs
    low, ratio, high = (math.exp(fmean(logs) + offset) for offset in (-margin, 0, margin))
    ours, theirs = (geometric_mean(pair[side] for pair in pairs) for side in (True, False))
    text = f"{ms(ours)}: {ratio:.3f}x (95%: {low:.3f} to {high:.3f})"
    yield Row("Pod start on containerd 2.1", text, f"no plugin: {ms(theirs)}", "1.03x", high <= 1.03)
