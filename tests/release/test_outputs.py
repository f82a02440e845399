"""The checkout opens what a release stored, and prints all that it printed."""

import json
import shutil

import jsonschema
import pytest
import yaml

from tests.release import outputs
from tests.release.comparison import assert_compatible, differences
from tests.release.kernel_state import resctrl_state
from tests.release.versions import CURRENT
from tests.support.helm import helm


def recorded(recording, name):
    return json.loads((recording / "output" / f"{name}.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", outputs.STANDALONE)
def test_a_command_without_a_daemon(recording, name):
    assert_compatible(recorded(recording, name), outputs.standalone_output(CURRENT, name, recording))


@pytest.mark.slow
@pytest.mark.parametrize(("daemon", "cli"), [("current", "current"), ("released", "current"), ("current", "released")])
def test_the_commands_against_a_daemon_and_its_metrics(release, recording, folder, daemon, cli):
    versions = {"current": CURRENT, "released": release}
    with outputs.simulated_node(release, folder) as node:
        found = outputs.node_outputs(node, versions[daemon], versions[cli])
    if (daemon, cli) == ("current", "current"):  # The releases store no copy of the config for `cleanup` to remove.
        actions = found["cleanup"]["actions"]
        (copy,) = (action for action in actions if action["name"].endswith(".config.json"))
        actions.remove(copy)
    assert_compatible({name: recorded(recording, name) for name in found}, found)


@pytest.mark.slow
@pytest.mark.parametrize("daemon", ["current", "released"])
def test_each_version_draws_the_tables_of_the_other_daemon(release, folder, daemon):
    daemon, cli = (CURRENT, release) if daemon == "current" else (release, CURRENT)
    with outputs.simulated_node(release, folder) as node, node.agent(daemon):
        node.start_pods()
        for command in (["status"], ["explain", "greedy"], ["top", "--once", "--interval", "0.1"]):
            assert "ci/greedy" in cli.cachelet(*command, "--socket", node.socket)


def test_every_command_and_flag_remains_and_no_new_one_is_required(recording):
    released, current = recorded(recording, "commands"), outputs.commands(CURRENT)
    assert_compatible(released, current)
    for command, entry in released.items():
        required = {name for name, flag in current[command]["flags"].items() if flag["required"]}
        assert required <= entry["flags"].keys(), command


@pytest.mark.slow
def test_the_default_group_is_restored_from_the_stored_file(release, recording, folder):
    with outputs.simulated_node(release, folder) as node:
        untouched = resctrl_state(node.resctrl)
        (node.resctrl / "schemata").write_text("L3:0=f;1=f0;2=f00;3=f000\n")
        node.default_group_file.write_bytes((recording / "cachelet.default-group.json").read_bytes())
        node.cleanup(CURRENT)
        assert resctrl_state(node.resctrl) == untouched
        assert not node.default_group_file.exists()


def test_the_example_config_suits_the_schema(recording):
    schema = json.loads((CURRENT.source / "docs/config.schema.json").read_text())
    jsonschema.validate(yaml.safe_load((recording / "examples/config.yaml").read_text()), schema)


def test_the_chart_keeps_every_value_and_its_default(recording):
    chart = CURRENT.source / "deploy/chart"
    released, current = (yaml.safe_load((each / "values.yaml").read_text()) for each in (recording, chart))
    assert_compatible(released, current, varying=["resources"])
    jsonschema.validate(released, json.loads((chart / "values.schema.json").read_text()))


@pytest.mark.lab
def test_the_chart_renders_with_only_the_released_values(recording, folder):
    """`helm upgrade --reuse-values` gives the new templates none of the new chart's defaults."""
    chart = shutil.copytree(CURRENT.source / "deploy/chart", folder / "chart")
    shutil.copy(recording / "values.yaml", chart / "values.yaml")
    parts = ("scheduler", "monitoring.podMonitor", "monitoring.rules", "monitoring.dashboard")
    values = ",".join(["scheduler.kubeSchedulerImage=example", *(f"{part}.enabled=true" for part in parts)])
    kinds = {each["kind"] for each in yaml.safe_load_all(helm("template", "cachelet", chart, "--set", values)) if each}
    assert kinds >= {"DaemonSet", "Deployment", "PodMonitor", "PrometheusRule"}


@pytest.mark.parametrize(
    ("released", "current", "compatible"),
    [
        ({"a": 1}, {"a": 1, "new": 2}, True),
        ({"a": 1}, {}, False),
        ({"a": 1}, {"a": 2}, False),
        ({"a": 1}, {"a": True}, False),
        ({"a": None}, {}, False),
        ({"a": [1, 2]}, {"a": [2, 1]}, False),
        ({"a": [1]}, {"a": [1, 2]}, False),
        ({"a": [{"b": 1}]}, {"a": [{"c": 1}]}, False),
        ({"message": "old"}, {"message": "new"}, True),
        ({"message": "old"}, {"message": None}, False),
        ({"counters": {"a": 1}}, {"counters": {"a": 2}}, True),
        ({"counters": {"a": 1}}, {"counters": {}}, False),
        ({"hardware": {"counters": ["a"]}}, {"hardware": {"counters": ["b"]}}, False),
        ({"findings": [{"a": 1}]}, {"findings": [{"a": 0}, {"a": 1}]}, True),
        ({"findings": [{"a": 1}]}, {"findings": [{"a": 0}]}, False),
    ],
)
def test_what_counts_as_compatible(released, current, compatible):
    assert (not differences(released, current)) == compatible
