"""How long a change to Observe takes to lift the limits of 250 pods, and how long the change back takes."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from statistics import median
from typing import NamedTuple

from bench.report import Row, ms
from cachelet.network.marks import HANDLE
from tests.network.host_network import HostNetwork, running
from tests.network.links import show
from tests.support.node import SimulatedNode, pod

PODS = 250
TURNS = 5
CONFIG = "default: {bandwidth: 50%}\n"
_LIMBO = 15  # After so many simulated seconds, freed RMIDs can be used again.


class _Time(NamedTuple):
    elapsed: float
    cpu: float  # On a busy machine this tells more.


def measure(scale: float) -> Iterator[Row]:
    turns = max(1, round(TURNS * scale))
    yield _resctrl(turns)
    yield from _network(turns)


def _resctrl(turns: int) -> Row:
    node, lifts, restores = SimulatedNode("spr", CONFIG), [], []
    node.run(*(pod(f"pod-{number}", cache=f"{2 + number % 6}ways") for number in range(PODS)), threads=40)
    for _ in range(turns):
        lifts.append(_timed(lambda: node.configure(f"{CONFIG}mode: Observe")))
        assert not node.groups()
        node.wait(_LIMBO)
        restores.append(_timed(lambda: node.configure(CONFIG)))
        node.wait(_LIMBO)
    return _lifting("resctrl limits, simulated", lifts, f"restoring them: {_median(restores)}")


def _network(turns: int) -> Iterator[Row]:
    # The stack is never closed. The links go with the benchmark's namespace, far sooner than one by one.
    host = HostNetwork(ExitStack())
    agent, pods = host.agent(), [running(host.pod(f"pod{number}")) for number in range(PODS)]
    setting = _timed(lambda: agent.tell(*pods))
    links = _limited_links()
    assert len(links) == 2 * PODS
    # The hook would take many seconds to put the buckets back for each turn, so tc does that.
    restore = f"qdisc add dev %s root handle {HANDLE >> 16:x}: tbf rate 10mbit burst 64k limit 128k"
    settle, agent.settle = agent.settle, lambda: None  # What is left for the background limits nothing.
    lifts, baselines = [], []
    for _ in range(turns):
        lifts.append(_timed(lambda: agent.tell(config="mode: Observe")))
        assert not _limited_links()
        _tc(restore, links)
        baselines.append(_timed(lambda: _tc("qdisc del dev %s root", links)))
        _tc(restore, links)
        agent.tell(config="mode: Enforce")
    yield _lifting("network limits", lifts, f"`tc -batch`: {_median(baselines)}")
    agent.tell(config="mode: Observe")
    yield Row("Then remove their ifb devices and filters", _median([_timed(settle)]))
    yield Row("Set 250 pods' network limits", _median([setting]))


def _lifting(what: str, times: list[_Time], baseline: str) -> Row:
    worst = max(each.elapsed for each in times)
    return Row(f"Lift 250 pods' {what}", f"{_median(times)}, at worst {ms(worst)}", baseline, "1 s", worst <= 1)


def _median(times: list[_Time]) -> str:
    return f"{ms(median(each.elapsed for each in times))} (CPU {ms(median(each.cpu for each in times))})"


def _limited_links() -> list[str]:
    return [qdisc["dev"] for qdisc in show("tc qdisc show") if qdisc["kind"] == "tbf"]


def _tc(command: str, links: list[str]) -> None:
    subprocess.run(["tc", "-batch", "-"], input="".join(f"{command % link}\n" for link in links), text=True, check=True)


def _timed(action: Callable[[], object]) -> _Time:
    began, cpu = time.monotonic(), sum(os.times()[:4])
    action()
    return _Time(time.monotonic() - began, sum(os.times()[:4]) - cpu)
