"""Filter and prioritize for one pod on 5,000 nodes with 50,000 pods, against an extender that passes every node."""

import http.client
import json
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import count
from statistics import median

from bench import processes
from bench.extender_fleet import CLAIMS, EXCLUSIVE, NAMESPACES, NODES, RESERVATIONS, SHARED, pod
from bench.report import Row, ms, percentile
from cachelet.kube.api import Json

_TARGET = 3


class _Extender:
    """Called as kube-scheduler calls it with `nodeCacheCapable`, over one connection that stays open."""

    def __init__(self, stack: ExitStack, module: str) -> None:
        self._process = processes.launch(
            stack, sys.executable, "-m", module, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        link = http.client.HTTPConnection("127.0.0.1", int(self._answer()))
        self._link = stack.enter_context(closing(link))

    def _answer(self) -> str:
        assert self._process.stdout
        line: str = self._process.stdout.readline()
        assert line, "the extender has ended"
        return line

    def _post(self, verb: str, manifest: Json, nodes: list[str]) -> tuple[float, bytes]:
        """The clock runs from the request's first byte to the reply's last, so the caller's own JSON is left out."""
        body = json.dumps({"Pod": manifest, "Nodes": None, "NodeNames": nodes}, separators=(",", ":")).encode()
        began = time.perf_counter()
        self._link.request("POST", f"/{verb}", body, {"Content-Type": "application/json"})
        answer = self._link.getresponse()
        reply = answer.read()
        seconds = time.perf_counter() - began
        assert answer.status == 200, reply
        return seconds, reply

    def schedule(self, manifest: Json, nodes: list[str]) -> tuple[float, list[str]]:
        """The time that it took, and the best nodes."""
        filtering, reply = self._post("filter", manifest, nodes)
        left = json.loads(reply).get("NodeNames")
        assert left, reply[:500]
        if len(left) == 1:
            return filtering, left
        scoring, reply = self._post("prioritize", manifest, left)
        scores = json.loads(reply)
        assert len(scores) == len(left)
        best = max(entry["Score"] for entry in scores)
        return filtering + scoring, [entry["Host"] for entry in scores if entry["Score"] == best]

    def show_bound(self, manifest: Json, node: str) -> None:
        bound = manifest | {"spec": manifest["spec"] | {"nodeName": node}}
        print(json.dumps(bound), file=self._process.stdin, flush=True)
        self._answer()


def _kinds(rng: random.Random) -> dict[str, Callable[[], Json]]:
    sizes = count(2048, 8)
    return {
        "a pod that asks for nothing": lambda: pod(rng, {}),
        "shared cache or bandwidth": lambda: pod(rng, rng.choice(SHARED)),
        "exclusive ways": lambda: pod(rng, rng.choice(EXCLUSIVE)),
        "shared cache and a Longhorn volume": lambda: pod(rng, rng.choice(SHARED), "default", claim=rng.choice(CLAIMS)),
        "a reservation's owner": lambda: pod(rng, EXCLUSIVE[0], "default", f"db-{rng.randrange(RESERVATIONS)}"),
        "cold: annotations not seen before": lambda: pod(rng, {"cache": f"{next(sizes)}Ki"}),
    }


def measure(scale: float) -> Iterator[Row]:
    rng = random.Random(2)
    kinds = _kinds(rng)
    times: dict[tuple[str, _Extender], list[float]] = defaultdict(list)
    with ExitStack() as stack:
        ours, baseline = (_Extender(stack, f"bench.extender_{name}") for name in ("fleet", "baseline"))
        for annotations in (*SHARED, *EXCLUSIVE):
            for extender in (ours, baseline):
                for namespace in NAMESPACES[:2]:  # one with a ceiling, and one without
                    extender.schedule(pod(rng, annotations, namespace), NODES)
        for _ in range(max(1, int(200 * scale))):
            for kind in rng.sample(list(kinds), len(kinds)):
                manifest, best = kinds[kind](), {}
                nodes = rng.sample(NODES, len(NODES))  # kube-scheduler filters in parallel, so their order varies
                for extender in rng.sample([ours, baseline], 2):
                    seconds, best[extender] = extender.schedule(manifest, nodes)
                    times[kind, extender].append(seconds)
                if not manifest["metadata"]["name"].startswith("db-"):  # an owner would use its reservation up
                    ours.show_bound(manifest, rng.choice(best[ours]))

    for kind in kinds:
        own, base = times[kind, ours], times[kind, baseline]
        ratio = median(own) / median(base)
        text = [f"{ms(median(each))}, p99 {ms(percentile(each, 99))}" for each in (own, base)]
        figure = f"Extender filter and prioritize, {kind}"
        met = ratio <= _TARGET and percentile(own, 99) <= _TARGET * median(own)
        target = f"{_TARGET}x, and a p99 within {_TARGET}x the median"
        yield Row(figure, f"{text[0]}: {ratio:.2f}x", f"passing every node: {text[1]}", target, met)
