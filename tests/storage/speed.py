"""The plugin's CPU time for one pod on 5,000 nodes: `python -m tests.storage.speed`."""

import json
import statistics
import time

from cachelet.scheduler.plugin import Filter
from tests.storage import objects
from tests.storage.rig import Rig
from tests.support.waiting import wait_until_equal

NODES = [f"node-{index}" for index in range(5000)]
PODS = {
    "no claims": ((), {}),
    "an ordinary volume": (("rwo",), {}),
    "an ordinary and a shared volume": (("rwo", "rwx"), {}),
    "preferLocalNodeOnly": (("rwo",), {"preferLocalNodeOnly": "true"}),
}


def milliseconds(point, cycle):
    times = []
    for _ in range(101):
        nodes = json.loads(json.dumps(NODES))  # as in a request, no name has been hashed yet
        began = time.thread_time()
        point(cycle, nodes)
        times.append(time.thread_time() - began)
    return statistics.median(times) * 1000


def main():
    rig = Rig()
    rig.api.longhorn = ["volumes", "replicas", "nodes", "sharemanagers"]
    for index, node in enumerate(NODES):
        rig.add_nodes(node, rack=f"rack-{index // 40}", zone=f"zone-{index // 40 % 3}", region="region")
        rig.api.put(objects.longhorn_node(node))
    for mode in ("rwo", "rwx"):
        rig.api.put(objects.claim(mode), objects.volume(mode, objects.LONGHORN), objects.longhorn_volume(mode, mode))
        rig.api.put(*(objects.replica(mode, node) for node in NODES[:120:40]))
    rig.start()
    wait_until_equal(lambda: rig.up("longhorn"), 1)
    (plugin,) = rig.engine.profiles["default"].at(Filter)
    for name, (claims, keys) in PODS.items():
        cycle = rig.cycle(*claims, **keys)
        filtering, scoring = milliseconds(plugin.filter, cycle), milliseconds(plugin.score, cycle)
        print(f"{name:<32} filter {filtering:.3f} ms  score {scoring:.3f} ms")


if __name__ == "__main__":
    main()
