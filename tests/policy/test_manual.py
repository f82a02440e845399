"""What docs/config.md and docs/migrating.md show is what happens."""

import json
import re
import shlex
import subprocess
import sys

import pytest
import yaml
from jsonschema import Draft7Validator

from cachelet.policy.config import parse_text
from cachelet.resctrl.schemata import summarize
from tests.support.node import SimulatedNode, pod
from tests.support.paths import ROOT
from tests.support.workloads import ALL_MACHINES

EXAMPLE = (ROOT / "examples/config.yaml").read_text()
CONFIG_PAGE = (ROOT / "docs/config.md").read_text()
SESSIONS = re.findall(r"```console\n\$ cachelet (.*?)\n(.*?)```", (ROOT / "docs/migrating.md").read_text(), re.DOTALL)


def row(machine):
    node = SimulatedNode(machine, EXAMPLE)
    free = node.layout.free_slots, node.layout.free_ways
    node.run(pod("gold", qos="Guaranteed"), pod("batch", qos="BestEffort"), pod("ci", namespace="ci-1"))
    tree, cells = node.tree(), []
    for uid in node.pods:
        lines = sorted(tree[node.group_of(uid)].schemata.items())
        limits = summarize({name: line for name, line in lines if line != tree[""].schemata[name]})
        cells.append(
            (f"`{limits}`" if limits else "none") + {"Applied": "", "Degraded": " †"}[node.outcome(uid).split()[0]]
        )
    return f"| {' | '.join((f'`{machine}`', *cells, *map(str, free)))} |"


@pytest.mark.parametrize("machine", ALL_MACHINES)
def test_the_example_gives_the_documented_result(machine):
    assert row(machine) in CONFIG_PAGE.splitlines()


def test_the_examples_namespaces_and_nodes_do_what_it_says():
    node = SimulatedNode("amd", EXAMPLE, start=False)
    node.config = node.config.for_node({"pool": "amd"})
    node.start()
    node.run(*(pod(name, namespace=name, cache="2ways", exclusive="true") for name in ("databases", "web")))
    assert [node.outcome("databases"), node.outcome("web")] == ["Applied", "Rejected ExclusiveNotAllowed"]
    assert node.values("cachelet-class-batch").endswith("MB=72")


@pytest.mark.parametrize("text", [EXAMPLE, *re.findall(r"```yaml\n(.*?)```", CONFIG_PAGE, re.DOTALL)], ids=len)
def test_the_configs_shown_are_valid(text):
    parse_text(text)
    Draft7Validator(json.loads((ROOT / "docs/config.schema.json").read_text())).validate(yaml.safe_load(text))


def test_a_pod_is_taken_over_once_the_old_tools_group_is_removed():
    node = SimulatedNode("skx", "classes: {BE: {cache: 0-30%}}\nqos: {BE: BE}", start=False)
    node.run(pod("job", qos="BestEffort"))
    node.kernel.mkdir("BE")
    node.kernel.write("BE/tasks", ",".join(map(str, node.tids("job"))) + "\n")
    node.start()
    assert (node.group_of("job"), node.outcome("job")) == ("BE", "Degraded ForeignGroup")
    node.kernel.rmdir("BE")
    node.wait(1)
    assert (node.group_of("job"), node.outcome("job")) == ("cachelet-class-BE", "Applied")


@pytest.mark.slow
@pytest.mark.parametrize(("index", "status"), [(0, 0), (1, 0), (2, 2)])
def test_the_imports_print_what_is_shown(index, status):
    arguments, shown = SESSIONS[index]
    command = [sys.executable, "-m", "cachelet", *shlex.split(arguments)]
    result = subprocess.run(command, cwd=ROOT / "tests/data/imports", capture_output=True, text=True)
    notes = "".join(line for line in shown.splitlines(keepends=True) if line.startswith("cachelet: "))
    assert (result.returncode, result.stdout, result.stderr) == (status, shown.removesuffix(notes), notes)
