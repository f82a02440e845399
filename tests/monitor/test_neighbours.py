"""Who competes with a pod, from the usage of a simulated node."""

import io
import subprocess
import sys
from dataclasses import replace

import pytest
from msgspec import UNSET
from rich.console import Console

from cachelet.api.document import from_json
from cachelet.api.usage import DomainUsage, GroupUsage, PartUsage, PodUsage, Usage
from cachelet.cli.neighbours_view import draw_neighbours
from cachelet.sim.contention import Memory
from cachelet.tools.neighbours import find_neighbours
from tests.monitor.metered import MeteredNode
from tests.support.node import pod

GB = 10**9


def usage_with(node, sockets=(), **demands):
    """Each named pod moves so many GB/s in each domain."""
    traffic = node.kernel.contend(Memory(500 * GB), sockets)
    for uid, demand in demands.items():
        traffic.set_demand(node.tids(uid)[0], {domain: rate * GB for domain, rate in demand.items()})
    for _ in range(2):
        node.work()
        node.read()
    node.work()
    return from_json(Usage, node.usage())


def names(found):
    return [each.pod.removeprefix("default/") for each in found.neighbours]


def drawn(found):
    draw_neighbours(console := Console(file=io.StringIO(), width=80, markup=False), found)
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


def test_the_worst_is_the_heaviest_on_the_pods_own_socket():
    node = MeteredNode("epyc")
    node.run(*map(pod, ("web", "same-cache", "same-socket", "far", "both")))
    demands = {"web": {0: 1}, "same-cache": {0: 5}, "same-socket": {3: 9}, "far": {4: 50}, "both": {1: 2, 5: 40}}
    found = find_neighbours(usage_with(node, [range(4), range(4, 8)], **demands), "default/web")
    assert (found.domains, found.memory_domains) == ((0,), (0, 1, 2, 3))
    assert names(found)[:3] == ["same-socket", "same-cache", "both"]
    assert [each.bytes_per_second for each in found.neighbours[:3]] == pytest.approx([9 * GB, 5 * GB, 2 * GB])
    assert found.worst.pod == "default/same-socket"


def test_exclusive_ways_do_not_keep_off_a_neighbour_in_memory():
    node = MeteredNode("skx", "exclusive: {max: 50%}")
    node.run(pod("db", cache="3ways", exclusive="true"), pod("hog"))
    found = find_neighbours(usage_with(node, db={0: 1}, hog={0: 20}), "default/db")
    assert "default/hog Unmanaged - 20GB/s - none" in drawn(found)


@pytest.mark.parametrize("profile", ["skx", "skx:cdp"])
def test_the_shared_ways_are_those_of_both_masks_and_names_stay_text(profile):
    node = MeteredNode(profile, 'classes: {high: {cache: "0x7f8"}}')
    node.run(pod("web", cache="0x1f"), replace(pod("hog", class_="high"), name="\x1b[2J[red]"))
    found = find_neighbours(usage_with(node, web={1: 1}, hog={1: 2}), "default/web")
    assert found.worst.shared_ways[1] == "18"
    row = next(line for line in drawn(found) if line.startswith("default/\\x1b[2J[red] Applied high 2GB/s"))
    assert row.endswith(" 3-4")


def measured(kind=PodUsage, group="/", **by_domain):
    """`d0=(bytes a second, bytes of cache)`."""
    domains = {int(k[1:]): DomainUsage(bytes_per_second=v[0], occupancy_bytes=v[1]) for k, v in by_domain.items()}
    known = {"uid": "", "state": "Applied", "unmonitored": ""} if kind is PodUsage else {"containers": ()}
    return kind(group=group, class_name="", domains=domains, bytes_per_second=0 if domains else UNSET, **known)


def neighbours_of_web(**pods):
    masks = {"/": "ff", "low": "f", "high": "f0"}
    groups = {name: GroupUsage(kind="", schemata={"L3": {0: mask, 1: mask}}) for name, mask in masks.items()}
    return find_neighbours(Usage(groups=groups, pods=pods), "web")


def test_only_a_measurement_rules_a_pod_out():
    found = neighbours_of_web(
        web=measured(group="low", d0=(100, 100), d1=(1, 1)),
        unmeasured=measured(),
        elsewhere=measured(d0=(0, 0), d1=(900, 900)),
        never_ran_here=measured(d0=(UNSET, 0), d1=(900, 900)),
        quiet_in_other_ways=measured(group="high", d0=(0, 50)),
        quiet_in_its_ways=measured(d0=(0, 50)),
    )
    assert names(found) == ["quiet_in_its_ways", "unmeasured"]


def test_an_unmeasured_pod_may_be_anywhere_and_is_never_called_the_worst():
    assert neighbours_of_web(web=measured(), far=measured(d1=(5, 5))).worst.pod == "far"
    assert neighbours_of_web(web=measured(d0=(1, 1)), other=measured()).worst is None


def test_only_the_containers_in_the_same_ways_count_for_the_cache():
    parts = measured(PartUsage, "high", d0=(0, 70)), measured(PartUsage, "low", d0=(0, 30))
    divided = PodUsage(uid="", group="high", class_name="", state="", unmonitored="", parts=parts)
    (found,) = neighbours_of_web(web=measured(group="low", d0=(1, 1)), divided=divided).neighbours
    assert (found.shared_ways, found.occupancy_bytes) == ({0: "f"}, 30)


def test_it_imports_nothing_that_a_laptop_may_lack():
    blocked = "import sys; sys.modules.update(dict.fromkeys(['fcntl', 'termios', 'grpc', 'pyroute2', 'resource']))"
    program = f"{blocked}; import cachelet.tools.neighbours, cachelet.cli.neighbours_view"
    subprocess.run([sys.executable, "-c", program], check=True)
