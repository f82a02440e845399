"""Python written against a release's manual runs unchanged. test_cluster.py runs the scheduler's examples."""

import json

import pytest

from tests.release.daemons import running
from tests.release.local_node import LocalNode, uid_of
from tests.release.versions import CURRENT, PROGRAMS
from tests.support.waiting import wait_for, wait_until_equal

POD = "default/web"


def call_problems(released, current):
    """Why a call that suited the released parameters may not suit the current ones."""
    now = {name: (index, kind, optional) for index, (name, kind, optional) in enumerate(current)}
    for index, (name, kind, optional) in enumerate(released):
        if kind.startswith("VAR_"):
            if kind not in [parameter[1] for parameter in current]:
                yield f"*{name} is gone"
        elif name not in now:
            yield f"{name} is gone"
        elif now[name][1] not in (kind, "POSITIONAL_OR_KEYWORD") or ("POSITIONAL" in kind and now[name][0] != index):
            yield f"{name} is passed in another way"
        elif optional and not now[name][2]:
            yield f"{name} has lost its default"
    known = [parameter[0] for parameter in released]
    for name, kind, optional in current:
        if name not in known and not optional and not kind.startswith("VAR_"):
            yield f"{name} is new, and required"


def test_every_offered_name_imports_and_takes_the_same_arguments(recording):
    released = json.loads((recording / "python.json").read_text())
    current = json.loads(CURRENT.python(PROGRAMS / "print_signatures.py", *released))
    problems = [f"{name} is gone" for name in released if name not in current]
    for name in filter(current.__contains__, released):
        old, new = released[name], current[name]
        if "value" in old and old != new:
            problems.append(f"{name} has another value")
        if "parameters" in old:
            found = call_problems(old["parameters"], new["parameters"]) if "parameters" in new else ["not callable"]
            problems += [f"{name}: {problem}" for problem in found]
    assert not problems, "\n".join(problems)


def test_the_simulator_example_and_what_the_manual_says_after_it(release):
    rest = """
fs.all_dirty, fs.ctr_flags = False, 1
print(fs.read("a/mon_data/mon_L3_00/llc_occupancy").strip())
threads.run(parent, 1.5)
fs.unmount()
fs.mount([])
print(*sorted(line.split(":")[0].strip() for line in fs.read("schemata").splitlines()))
SimulatedResctrl(load_profile("skx"), clock=lambda: 0.0)
"""
    assert CURRENT.python("-c", release.example("simulator.md") + rest).splitlines() == ["Unavailable", "L2 L3 MB"]


def agent_with_hook(node, file, name):
    arguments = [PROGRAMS / "agent_with_hook.py", node.folder, file, name]
    return running(arguments, CURRENT.environment(), node.folder / "agent.log", node.client.answers)


@pytest.fixture
def node(release, folder):
    with LocalNode(release, folder, resctrl=None) as node:
        yield node


def test_the_hook_example_applies_repairs_follows_edits_and_rejects(release, node):
    (file := node.folder / "idle.py").write_text(release.example("hooks.md"))
    idle = node.cgroup_of(POD) / "cpu.idle"

    def outcome():
        entry = node.client.status()["pods"].get(POD, {})
        return entry.get("state"), entry.get("reason"), "idle=1" in entry.get("granted", "").split()

    with agent_with_hook(node, file, "IdleHook"):
        node.start_pod(POD, {"example.com/idle": "true"})
        wait_until_equal(outcome, ("Applied", "", True))
        idle.write_text("0")
        wait_until_equal(idle.read_text, "1")
        node.report_pod(POD, {"example.com/idle": "false"})
        wait_until_equal(idle.read_text, "0")
        node.report_pod(POD, {"example.com/idle": "maybe"})
        wait_until_equal(outcome, ("Rejected", "InvalidAnnotation", False))
        node.stop_pod(POD)


@pytest.mark.slow
def test_a_hook_gets_the_loop_the_updates_and_the_status_keys_of_the_manual(node):
    with agent_with_hook(node, PROGRAMS / "probe_hook.py", "ProbeHook"):
        node.start_pod(POD, {"example.com/read": "yes", "example.org/unread": "no"})
        assert wait_for("its entry", lambda: node.client.status()["pods"].get(POD))["probe"] == {
            "pod": [uid_of(POD), "default", "web", f"/kubepods/burstable/pod{uid_of(POD)}", False],
            "annotations": {"example.com/read": "yes"},
            "labels": {},
            "disabledHooks": [],
            "configPending": False,
            "complete": False,
            "reservations": [],
            "pids": [],
        }
        node.stop_pod(POD)
        loop = {"later", "every", "in_background", "on_readable", "Backoff", "Budget"}
        wait_until_equal(lambda: {*loop, "sweep", "urgent", "gone"} - set(node.client.status()["probe"]), set())
