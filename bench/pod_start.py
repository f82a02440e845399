"""A pod's start on two real containerds, one with the plugin and one without, which take turns."""

import math
import random
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import fmean, geometric_mean, stdev

from bench.report import Row, ms

_PAIRS = 800
_ROUNDS = 8  # the plugin changes sides after each, in case one containerd is the slower


def _send(node: subprocess.Popen[str], request: str) -> float:
    assert node.stdout
    print(request, file=node.stdin, flush=True)
    return float(node.stdout.readline())


def measure(scale: float) -> Iterator[Row]:
    rng, pairs = random.Random(1), []
    command = ["hack/lab/isolate", sys.executable, "-m", "bench.pod_start_node"]
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
            for _ in range(2)
        ]
        for _ in range(_ROUNDS):
            nodes.reverse()
            _send(nodes[1], "without")
            _send(nodes[0], "with")
            for _ in range(max(3, int(_PAIRS * scale / _ROUNDS))):
                times = {side: _send(nodes[side], "pod") for side in rng.sample(range(2), 2)}
                pairs.append((times[0], times[1]))
        _send(nodes[0], "without")  # which checks the last round
    logs = [math.log(ours / theirs) for ours, theirs in pairs]
    margin = 1.96 * stdev(logs) / math.sqrt(len(logs))
    low, ratio, high = (math.exp(fmean(logs) + offset) for offset in (-margin, 0, margin))
    ours, theirs = (geometric_mean(side) for side in zip(*pairs, strict=True))
    text = f"{ms(ours)}: {ratio:.3f}x (95%: {low:.3f} to {high:.3f})"
    yield Row("Pod start on containerd 2.1", text, f"no plugin: {ms(theirs)}", "1.02x", high <= 1.02)
