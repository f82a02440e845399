"""`cachelet debug`, checked against the simulated kernel and by real processes."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from cachelet.resctrl.tree import read_group, read_tasks, read_tree
from cachelet.tools.debug.scenario import load_scenario, shipped
from tests.support.paths import ROOT


def test_a_pods_whole_life(cachelet, daemon):
    started = cachelet("debug", "start", "web", "-a", "cachelet.io/cache=25%", "--threads", 3, "-o", "json").json
    pid, group = cachelet("debug", "list", "-o", "json").json["pods"]["default/web"]["pid"], started["group"]
    threads = {thread.id for thread in psutil.Process(pid).threads()}
    assert (len(threads), read_tasks(daemon.kernel, group)) == (3, threads)
    assert f"default/web {pid} Applied cachelet.io/cache=25%" in cachelet("debug", "list").unwrapped

    edited = cachelet("debug", "annotate", "web", "cachelet.io/cache-", "cachelet.io/bandwidth=30%")
    assert edited.out.startswith("default/web annotated: Applied")
    assert read_group(daemon.kernel, group).schemata == {"L3": {0: 0x7FF, 1: 0x7FF}, "MB": {0: 30, 1: 30}}

    assert "exists already" in cachelet("debug", "start", "web").error_line()
    assert "did you mean 'default/web'?" in cachelet("debug", "stop", "wbe").error_line()
    assert cachelet("debug", "stop", "--all").out == "default/web stopped\n"
    assert not psutil.pid_exists(pid)
    assert group not in daemon.runtime.wait(lambda status: group not in status.groups).groups


@pytest.mark.parametrize("daemon", [("skx", "onFailure: Fail")], indirect=True)
def test_a_refused_pod_leaves_nothing(cachelet, daemon):
    assert "UnknownClass" in cachelet("debug", "start", "web", "-a", "cachelet.io/class=none").error_line(1)
    assert (daemon.runtime.pods(), daemon.runtime.client.status()["pods"]) == ({}, {})


def test_a_pid_that_was_reused_is_not_killed(cachelet, daemon):
    cachelet("debug", "start", "web")
    pid = daemon.runtime.find("default/web").pid
    (record,) = daemon.socket.parent.glob("*.pods/*.json")
    with psutil.Popen(["sleep", "60"]) as unrelated:
        record.write_text(record.read_text().replace(f'"pid": {pid}', f'"pid": {unrelated.pid}'))
        assert cachelet("debug", "stop", "web").code == 0
        assert unrelated.poll() is None
        unrelated.kill()
    os.waitpid(pid, 0)  # The pod's own process exits because its cgroup folder is gone.


def test_a_pod_that_release_0_1_0_started_is_listed_and_stopped(cachelet, daemon, tmp_path):
    """That release's script had another name, and its record had more keys."""
    (cgroup := tmp_path / "kubepods/podu1/main").mkdir(parents=True)
    (script := tmp_path / "workload.py").write_text("import time; print(flush=True); time.sleep(100)")
    pod = {"uid": "u1", "namespace": "default", "name": "old", "labels": {}, "annotations": {"a": "b"}}
    pod |= {"cgroup_parent": "/kubepods/podu1", "qos": "", "priority": 0, "created": 0.0, "started": False}
    pod |= {"network_namespace": "", "provisional": False}
    (folder := daemon.socket.with_name(f"{daemon.socket.name}.pods")).mkdir()
    with psutil.Popen([sys.executable, "-I", "-S", script, cgroup, "1", "0", "0"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        (folder / "u1.json").write_text(json.dumps({"pod": pod, "cgroup": str(cgroup), "pid": process.pid}))
        assert f"default/old {process.pid} unknown a=b" in cachelet("debug", "list").unwrapped
        assert cachelet("debug", "stop", "old").out == "default/old stopped\n"
        assert not psutil.pid_exists(process.pid)


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped())
def test_each_shipped_scenario_goes_as_it_says(cachelet, name):
    result = cachelet("debug", "replay", name, "--simulate", "--timeout", 60, "-o", "json")
    assert (result.code, len(result.json["steps"])) == (0, len(load_scenario(name).steps))
    assert name in cachelet("debug", "scenarios").out


@pytest.mark.slow
def test_the_manuals_scenario_goes_as_it_says(cachelet, tmp_path):
    manual = (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    (scenario,) = (block for block in manual.split("```") if "kind: Scenario" in block)
    (tmp_path / "s.yaml").write_text(scenario.removeprefix("yaml\n"))
    result = cachelet("debug", "replay", tmp_path / "s.yaml", "--simulate", "--timeout", 60)
    assert result.out.endswith("Every step went as expected, on a simulated skx.\n")


@pytest.mark.slow
def test_an_unmet_expectation_fails_and_only_the_scenarios_pods_are_stopped(cachelet, daemon, tmp_path):
    cachelet("debug", "start", "mine")
    (tmp_path / "s.yaml").write_text(
        "steps:\n"
        "- {start: a, annotations: {cachelet.io/cache: 25%}, expect: {granted: L3=7f}}\n"
        "- {start: b, expect: {state: Unmanaged, sharesWith: a}}\n"
    )
    result = cachelet("debug", "replay", tmp_path / "s.yaml", "--timeout", 0)
    assert "FAILED: expected granted 'L3=7f'" in result.out
    assert "FAILED: expected it to share with default/a" in result.out
    assert (result.code, "2 of 2 steps" in result.err, list(daemon.runtime.pods())) == (1, True, ["default/mine"])
    cachelet("debug", "replay", tmp_path / "s.yaml", "--timeout", 0, "--keep")
    assert sum(len(group.monitors) for group in read_tree(daemon.kernel).values()) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "steps: is required"),
        ("kind: Pod", "kind: expected Scenario"),
        ("steps: [{strat: a}]", "did you mean 'start'?"),
        ("steps: [{start: a, stop: a}]", "needs exactly one of"),
        ("steps: [{start: a}, {stop: a, threads: 2}]", "steps[1].threads: does not go with stop"),
        ("steps: [{start: a}, {start: a}]", "already running"),
        ("steps: [{stop: a}]", "not running"),
        ("steps: [{start: ../../a}]", "is no pod's name"),
        ("steps: [{start: a, threads: 100000}]", "expected 1 to 1000"),
        ("steps: [{start: a, expect: {state: Aplied}}]", "did you mean 'Applied'?"),
        ("steps: [{start: a, annotations: {k: {a: 1}}}]", "put the value in quotes"),
        ("config: {clases: {}}\nsteps: [{start: a}]", "config: clases: unknown key"),
        ("steps:\n" + "".join(f"- start: p{n}\n" for n in range(251)), "more than 250 pods"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_scenario_is_refused_before_any_step(cachelet, tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(text)
    assert message in cachelet("debug", "replay", tmp_path / "s.yaml").error_line()
