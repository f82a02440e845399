"""The CPU time of the guard's readings and decisions, with 250 pods and 16 domains.

The tree is a copy in plain files, so the figure leaves out what the kernel spends on a counter, which interrupts a CPU.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.report import Row
from cachelet.guard.readings import TrafficReader
from cachelet.guard.regulator import Regulator
from cachelet.guard.values import Quality
from cachelet.planner.inputs import Inputs
from cachelet.planner.plan import plan
from cachelet.pod import Pod
from cachelet.policy.config import parse_text
from cachelet.policy.node import Policy
from cachelet.policy.workloads import all_workloads
from cachelet.resctrl.hardware import discover
from cachelet.resctrl.real import RealResctrl
from cachelet.resctrl.tree import DEFAULT
from cachelet.sim.spec import simulate

PODS = 250


def measure(scale: float) -> Iterator[Row]:
    for classes in (3, 15):
        yield _measure(classes, max(5, int(60 * scale)))


def _measure(classes: int, periods: int) -> Row:
    entries = ", ".join(f"c{number}: {{cache: {number + 1}ways}}" for number in range(classes))
    config = parse_text(
        f"classes: {{{entries}}}\nguard: {{capacity: 200GB/s, throttle: [{{class: c0}}, {{class: c1}}]}}"
    )
    policy = Policy(config, discover(simulate("amd-gaps")))
    pods = [Pod(f"u{n}", "default", f"p{n}", annotations={"cachelet.io/class": f"c{n % classes}"}) for n in range(PODS)]
    layout = plan(Inputs(policy, tuple(all_workloads(policy, pods)), {}))
    assert config.guard
    assert policy.hardware.bandwidth
    with tempfile.TemporaryDirectory() as root:
        monitors = (f"{placement.group}/mon_groups/{uid}" for uid, placement in layout.placements.items())
        for group in (DEFAULT, *layout.groups, *monitors):
            Path(root, group, "mon_groups").mkdir(parents=True)
            for domain in policy.hardware.bandwidth.domains:
                (folder := Path(root, group, f"mon_data/mon_L3_{domain:02}")).mkdir(parents=True)
                (folder / "mbm_total_bytes").write_text("123456789\n")
        reader, regulator = TrafficReader(RealResctrl(Path(root)), time.monotonic), Regulator()
        for _ in range(2):  # The first readings look at every monitoring group.
            reader.read()
        began = time.process_time()
        for _ in range(periods):
            time.sleep(0.1)  # The CPU's caches are cold at each reading, as they are in the agent.
            regulator.step(config.guard, layout, traffic := reader.read(), {})
        share = (time.process_time() - began) / periods
    assert set(traffic.quality.values()) == {Quality.COMPLETE}
    figure = f"The guard's CPU: {PODS} pods, 16 domains, {classes + 1} groups (plain files)"
    return Row(figure, f"{share:.2%} of a core", "off: no thread", "0.5%", share <= 0.005)
