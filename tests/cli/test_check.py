"""`cachelet check`. The expected lines are counted in the texts below."""

import json
from pathlib import Path

import pytest
import yaml

from cachelet.sim.capture import capture
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.profile_file import render_profile
from cachelet.sim.profiles import load_profile
from tests.support.other_tool import take_ways
from tests.support.paths import ROOT

WEB = """\
# The shop.
---
kind: Service
metadata: {name: web}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 0
  template:
    metadata:
      annotations:
        cachelet.io/bandwidth: 30%
        cachelet.io/cache: CACHE
    spec: {priorityClassName: high, containers: [{name: app}]}
"""


def classes(count):
    return "classes: {" + ", ".join(f"c{n}: {{cache: {n + 1}ways}}" for n in range(count)) + "}"


def resctrlnode(name, slots=7, config="{}", available=True, state="Running"):
    cache = {"domains": [0], "ways": 11, "minWays": 1, "shareableBits": "600", "sparseMasks": False, "wayBytes": {}}
    status = {
        "agent": {"version": "0.1.0", "state": state, "heartbeatTime": "2025-01-01T00:00:00Z", "heartbeatSeconds": 60},
        "resctrl": {"available": available},
        "config": config,
        "exclusiveWays": {},
        "hardware": {"caches": {"L3": cache}, "slots": slots},
        "groups": [{"name": "/", "kind": "default", "schemata": {"L3": {"0": "7ff"}}}],
    }
    return {"kind": "ResctrlNode", "metadata": {"name": name}, "status": status}


def node(name, **labels):
    return {"kind": "Node", "metadata": {"name": name, "labels": labels}}


@pytest.fixture
def check(cachelet, tmp_path, monkeypatch):
    """Returns the exit status, and each finding's severity, place, machines and reason."""
    monkeypatch.chdir(tmp_path)

    def run(flags="--profile skx", config=None, manifest=None, nodes=None):
        nodes = nodes and yaml.safe_dump({"kind": "List", "items": nodes})
        words = flags.split()
        for flag, name, text in (("--config", "c", config), ("-f", "m", manifest), ("--profile", "n", nodes)):
            if text:
                (tmp_path / name).write_text(text)
                words += [flag, name]
        result = cachelet("check", *words, "-o", "json")
        findings = result.json["findings"]
        assert all(each["remedy"] for each in findings)
        assert cachelet("check", *words).code == result.code
        return result.code, [(f["severity"], f"{f['file']}:{f['line']}", f["machines"], f["reason"]) for f in findings]

    return run


def test_the_examples_pass(check):
    assert check(f"--profile skx --config {ROOT}/examples/config.yaml -f {ROOT}/examples/pods.yaml")[0] == 0


def test_a_finding_names_only_the_machines_that_have_it(check):
    found = check("--profile skx --profile spr", manifest=WEB.replace("CACHE", "13ways"))
    assert found == (1, [("error", "m:15", ["skx"], "TooLarge")])


def test_a_finding_on_every_machine_is_given_once(check, cachelet):
    found = check("--profile skx --profile spr", manifest=WEB.replace("CACHE", "lots"))
    assert found == (1, [("error", "m:15", ["skx", "spr"], "InvalidAnnotation")])
    assert cachelet("check", "--profile=skx", "-f", "m").out.startswith("m:15: error: Deployment shop/web on skx: ")


@pytest.mark.parametrize("form", ["list", "tabs", "stream"])
def test_lines_are_found_in_lists_and_json(check, form):
    objects = list(yaml.safe_load_all(WEB.replace("CACHE", "lots")))
    text = {
        "list": yaml.safe_dump({"kind": "List", "items": objects}),
        "tabs": json.dumps(objects, indent="\t"),
        "stream": "\n" + "\n".join(json.dumps(each, indent=2) for each in objects),
    }[form]
    (line,) = [number for number, each in enumerate(text.splitlines(), 1) if "lots" in each]
    assert check(manifest=text)[1][0][1] == f"m:{line}"


def test_workloads_do_not_compete_for_slots(check):
    assert check(
        "--profile skx --strict", manifest="".join(WEB.replace("CACHE", f"{n}ways") for n in range(1, 11))
    ) == (0, [])


def test_a_warning_fails_only_under_strict(check):
    pod = "kind: Pod\nmetadata:\n  name: a\n  labels:\n    cachelet.io/cache: 2ways\nspec: {containers: [{name: a}]}"
    warning = [("warning", "m:5", [], "UnreadKey")]
    assert (check(manifest=pod), check("--profile skx --strict", manifest=pod)) == ((0, warning), (1, warning))


def test_a_captured_node_is_checked_beside_another_tools_exclusive_ways(check):
    fs = SimulatedResctrl(load_profile("skx"))
    take_ways(fs, L3=0x7)
    Path("rt.yaml").write_text(render_profile(capture(fs, "node")[0]))
    assert check("--profile rt.yaml --strict", manifest=WEB.replace("CACHE", "8ways")) == (0, [])
    found = check("--profile skx --profile rt.yaml", manifest=WEB.replace("CACHE", "9ways"))
    assert found == (1, [("error", "m:15", ["rt.yaml"], "ForeignWays")])
    found = check("--profile rt.yaml", config="classes:\n  gold: {cache: 9ways}\n")
    assert found == (0, [("warning", "c:2", ["rt.yaml"], "UnusableSetting")])


def test_observe_hides_nothing(check):
    assert check(config="mode: Observe", manifest=WEB.replace("CACHE", "13ways"))[0] == 1


@pytest.mark.parametrize(
    ("config", "line"),
    [
        ("# A comment.\nclasses:\n  a:\n    cahce: 2ways\n", 4),
        ("classes:\n  a: {cache: 2ways}\n\tb: {}\n", 3),
        ("classes: {a: {}}\nqos: {BE: a}\nnodes:\n- selector: {}\n  classes: {}\n", 2),
    ],
)
def test_an_invalid_config_is_a_finding_with_its_line(check, config, line):
    assert check(config=config) == (1, [("error", f"c:{line}", [], "InvalidConfig")])


def test_too_many_classes_fail_check_and_plan(check, cachelet):
    assert check(config=classes(7)) == (0, [])
    assert cachelet("plan", "--profile=skx", "--config=c").code == 0
    assert check(config="\n" + classes(8)) == (1, [("error", "c:2", ["skx"], "TooManyGroups")])
    result = cachelet("plan", "--profile=skx", "--config=c")
    assert (result.code, "need 8 control groups" in result.err) == (1, True)


def test_plan_refuses_two_profiles(cachelet):
    assert "`cachelet check`" in cachelet("plan", "--profile=skx", "--profile=spr").error_line()


def test_a_setting_that_a_machine_lacks_is_a_warning(check):
    assert check(config="classes:\n  a:\n    l2: 50%") == (0, [("warning", "c:3", ["skx"], "UnusableSetting")])


def test_equal_nodes_are_checked_once_and_idle_ones_not_at_all(check):
    nodes = [resctrlnode("a"), resctrlnode("b"), resctrlnode("big", 15)]
    nodes += [resctrlnode("vm", 3, available=False), resctrlnode("old", 3, state="Stopped")]
    assert check("", classes(8), nodes=nodes) == (1, [("error", "c:1", ["a and 1 more"], "TooManyGroups")])


def test_an_entry_of_nodes_goes_by_labels_and_is_only_warned_of_without_them(check):
    config = f"nodes:\n- selector: {{matchLabels: {{pool: big}}}}\n  {classes(8)}"
    assert check("", config, nodes=[resctrlnode("a"), node("a", pool="small")]) == (0, [])
    found = check("", config, nodes=[resctrlnode("a"), node("a", pool="big")])
    assert found == (1, [("error", "c:3", ["a with nodes[0]"], "TooManyGroups")])
    found = check("", config, nodes=[resctrlnode("a")])
    assert found == (0, [("warning", "c:3", ["a if it matches nodes[0]"], "TooManyGroups")])


def test_a_node_that_is_short_of_slots_already_takes_a_config_that_needs_no_more(check):
    nodes = [resctrlnode("a", config=json.dumps(yaml.safe_load(classes(9))))]
    assert (check("", classes(9), nodes=nodes)[0], check("", classes(10), nodes=nodes)[0]) == (0, 1)


def test_an_unreadable_node_does_not_stop_the_rest(check):
    nodes = [resctrlnode("a"), resctrlnode("b", slots="many")]
    assert check("", classes(1), nodes=nodes) == (0, [("warning", "n:0", [], "UnreadMachine")])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--config c", "name the machines"),
        ("--profile skx", "nothing to check"),
        ("--profile skx --config none", "No such file"),
        ("--profile - --config -", "standard input"),
        ("--profile c --config c", "no readable ResctrlNode"),
    ],
)
def test_unusable_input_exits_with_2(cachelet, tmp_path, monkeypatch, line, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c").write_text("kind: List\nitems: []")
    assert message in cachelet("check", *line.split()).error_line()


def test_too_many_classes_do_not_stop_a_release_that_switches_to_observe(check):
    found = check("", f"{classes(8)}\nmode: Observe", nodes=[resctrlnode("a")])
    assert found == (0, [("warning", "c:1", ["a"], "TooManyGroups")])


@pytest.mark.parametrize("mode", ["Enforce", "Observe"])
def test_a_guard_that_cannot_work_is_a_warning_in_either_mode(check, mode):
    config = f"{classes(1)}\nguard: {{capacity: 100GB/s, throttle: [{{class: c0}}]}}\nmode: {mode}"
    assert check("", config, nodes=[resctrlnode("a")]) == (0, [("warning", "c:2", ["a"], "UnusableSetting")])
