"""The guard in the whole agent, against the simulator's model of contention."""

import subprocess
import sys
import threading

import pytest
from prometheus_client import generate_latest

from cachelet.guard import service
from cachelet.kube.publisher import resctrl_node_status
from cachelet.sim.contention import Memory
from tests.daemon.conftest import bench, folder  # noqa: F401
from tests.support.waiting import wait_for, wait_until_equal

CLASSES = "classes: {batch: {cache: 50%}, gold: {cache: 100%}}\n"
GUARD = CLASSES + "guard: {capacity: 100GB/s, throttle: [{class: batch, floor: 20%}]"
BATCH = {"class": "batch"}


@pytest.fixture
def node(bench, monkeypatch):  # noqa: F811
    monkeypatch.setattr(service, "PERIOD", 0.2)
    bench.traffic = bench.kernel.contend(Memory(200e9))
    return bench


def run(node, name, demand, **annotations):
    pid = node.run(node.pod(name, **annotations))
    node.traffic.set_demand(pid, {0: demand})
    return pid


def bandwidth(node, pid):
    text = node.kernel.read(f"{node.group_of(pid)}/schemata".lstrip("/"))
    return [int(entry.split("=")[1]) for entry in text.split("MB:")[1].splitlines()[0].split(";")]


def socket(node):
    return node.agent.status().get("guard", {}).get("sockets", {}).get("0", {})


def test_an_override_is_throttled_on_its_socket_only_and_an_equal_pod_of_no_class_is_not(node):
    node.start(GUARD + "}")
    bystander, hog = run(node, "web", 30e9, cache="2ways"), run(node, "hog", 100e9, cache="2ways", **BATCH)
    wait_for("a cap", lambda: bandwidth(node, hog)[0] <= 50)
    assert (bandwidth(node, hog)[1], bandwidth(node, bystander)) == (100, [100, 100])
    assert node.entry(node.pod("hog"))["state"] == "Applied"
    wait_for(
        "the metric", lambda: b'guard_cap{class="batch",socket="0"}' in generate_latest(node.agent._metrics.registry)
    )
    published = resctrl_node_status(node.agent.store.node())
    assert {group.schemata["MB"][0] for group in published.groups} == {"100"}
    node.traffic.set_demand(hog, {0: 5e9})
    wait_until_equal(lambda: bandwidth(node, hog), [100, 100])


def test_at_its_floors_it_names_the_busiest_pod_and_removing_it_lifts_all_and_ends_its_thread(node):
    node.start(GUARD + "}")
    hog = run(node, "hog", 50e9, **BATCH)
    run(node, "web", 90e9)
    wait_until_equal(lambda: list(socket(node).get("pods", ())), ["default/web", "default/hog"])
    assert bandwidth(node, hog) == [20, 100]
    for command in (["status"], ["top", "--once"], ["explain", "hog"]):
        arguments = [sys.executable, "-m", "cachelet", *command, "--socket", node.options.socket]
        assert "throttling batch to 20%" in " ".join(subprocess.check_output(arguments, text=True).split())
    node.config.write_text(CLASSES)
    wait_until_equal(lambda: bandwidth(node, hog), [100, 100])
    wait_for("the thread to end", lambda: "guard" not in [thread.name for thread in threading.enumerate()])


def test_a_restart_writes_no_schemata(node, monkeypatch):
    node.start(GUARD + "}")
    pods = [node.pod("hog", cache="2ways", **BATCH), node.pod("slow", cache="2ways", bandwidth="20%")]
    hog, _ = map(node.run, pods)
    node.traffic.set_demand(hog, {0: 50e9})
    node.traffic.set_demand(node.spawn(), {0: 90e9})
    wait_until_equal(lambda: bandwidth(node, hog), [20, 100])
    node.stop()
    group, written, write = node.group_of(hog), [], node.kernel.write
    monkeypatch.setattr(node.kernel, "write", lambda path, data: (written.append(path), write(path, data)))
    node.start(accept=False)
    wait_until_equal(lambda: socket(node).get("caps"), {"batch": 20})
    node.nri.accept()
    wait_until_equal(lambda: node.entry(pods[0])["state"], "Applied")
    assert (node.group_of(hog), [path for path in written if path.endswith("schemata")]) == (group, [])


def test_observe_only_reports(node):
    node.start(GUARD + ", mode: Observe}")
    hog = run(node, "hog", 120e9, **BATCH)
    wait_for("a report", lambda: socket(node).get("caps"))
    assert bandwidth(node, hog) == [100, 100]


def test_an_observing_node_runs_no_guard_but_plans_the_groups_that_it_needs(node):
    node.start(GUARD + "}")
    pods = [node.pod("web", cache="2ways"), node.pod("hog", cache="2ways", **BATCH)]
    _, hog = map(node.run, pods)
    node.traffic.set_demand(hog, {0: 150e9})
    wait_for("a cap", lambda: bandwidth(node, hog)[0] <= 50)
    groups = [node.entry(pod)["group"] for pod in pods]
    node.config.write_text(GUARD + "}\nmode: Observe")
    wait_for("the thread to end", lambda: "guard" not in [thread.name for thread in threading.enumerate()])
    assert (bandwidth(node, hog), socket(node)) == ([100, 100], {})
    assert [node.entry(pod)["would"]["group"] for pod in pods] == groups
    assert node.agent.status()["would"]["groups"][groups[1]]["schemata"]["MB"]["0"] == "100"


def test_with_protect_it_acts_only_once_that_class_runs_on_the_socket(node):
    node.start(GUARD + ", protect: gold}")
    hog = run(node, "hog", 120e9, **BATCH)
    wait_for("a high reading", lambda: socket(node).get("bytesPerSecond", 0) > 100e9)
    assert bandwidth(node, hog) == [100, 100]
    run(node, "web", 1e9, **{"class": "gold"})
    wait_for("a cap", lambda: bandwidth(node, hog)[0] < 100)
