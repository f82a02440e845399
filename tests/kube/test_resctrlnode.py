import json

import jsonschema
import pytest
import yaml

from cachelet.api.document import to_json
from cachelet.errors import InputError
from cachelet.kube import resctrlnode
from cachelet.kube.api import format_time
from cachelet.kube.publisher import resctrl_node_status
from cachelet.planner.inputs import Inputs
from cachelet.planner.plan import plan
from cachelet.policy.workloads import all_workloads
from tests.support.node import SimulatedNode, pod
from tests.support.paths import ROOT

CONFIG = "{classes: {zinc: {cache: 0x3c}, batch: {cache: 0-30%, bandwidth: 30%}}, exclusive: {max: 50%}}"
NOW = 1_800_000_000


def published(node, running=True):
    """Returns the node's object as it comes back from the API server, which sorts keys and drops nulls."""
    status = to_json(resctrl_node_status(node.status.node())) | {"placement": "AtStart"}
    status["agent"] |= {"version": "1", "state": "Running" if running else "Stopped", "heartbeatTime": format_time(NOW)}
    status["hardware"] = {key: value for key, value in status["hardware"].items() if value is not None}
    return json.loads(json.dumps({"metadata": {"name": "n1"}, "status": status}, sort_keys=True))


def decisions(layout):
    return {uid: (p.group, p.outcome.state, p.waiting) for uid, p in layout.placements.items()}


def closed(schema):
    """The API server drops the fields that a schema does not name."""
    if not isinstance(schema, dict):
        return schema
    return {key: closed(value) for key, value in schema.items()} | (
        {"additionalProperties": False} if "properties" in schema else {}
    )


@pytest.mark.parametrize("profile", ["skx", "skx-stock", "skx:mba_MBps", "spr:cdp,cdpl2", "amd"])
def test_a_plan_from_the_status_is_the_agents_plan(profile):
    node = SimulatedNode(profile, CONFIG, start=False)
    node.kernel.mkdir("COS1")
    node.start()
    node.run(pod("plain"), pod("class", class_="batch"), pod("own", cache="2ways", exclusive="true"))
    node.run(*(pod(f"p{ways}", cache=f"{ways}ways", bandwidth="50%") for ways in range(1, 6)))
    node.run(pod("p1", cache="oops"))

    state = resctrlnode.read_node(published(node))
    assert (state.policy.hardware, state.policy.config) == (node.layout.policy.hardware, node.config)
    assert list(state.policy.config.classes) == ["zinc", "batch"]
    assert state.layout.foreign == ("COS1",)
    assert (state.layout.free_slots, state.layout.free_ways) == (node.layout.free_slots, node.layout.free_ways)

    newcomers = [pod("urgent", priority=9, cache="20-80%"), pod("alike", cache="2ways", bandwidth="50%")]
    workloads = all_workloads(state.policy, [*node.pods.values(), *newcomers])
    foreseen = plan(Inputs(state.policy, workloads, state.tree, state.layout))
    node.run(*newcomers)
    assert decisions(foreseen) == decisions(node.layout)


def test_the_crd_keeps_every_field():
    crd = yaml.safe_load((ROOT / "deploy/crds/resctrlnodes.yaml").read_text())
    node = SimulatedNode("spr", CONFIG)
    node.run(pod("a", cache="2ways", exclusive="true"))
    jsonschema.validate(published(node), closed(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]))


def test_an_ordinary_pod_does_not_change_the_status():
    node = SimulatedNode()
    before = published(node)
    node.run(pod("plain"))
    assert published(node) == before


def test_an_agent_is_alive_until_it_stops_or_misses_three_heartbeats():
    node = SimulatedNode()
    state = resctrlnode.read_node(published(node))
    assert [state.alive(NOW + beats * resctrlnode.HEARTBEAT) for beats in (0, 2.9, 3.1)] == [True, True, False]
    assert not resctrlnode.read_node(published(node, running=False)).alive(NOW)


def with_status(found, **changes):
    return found | {"status": found["status"] | changes}


KNOWN = {
    "classes": {"zinc": {"cache": {"all": "50%"}, "network": {"egress": "1M"}}, "batch": {"bandwidth": "30%"}},
    "qos": {"BE": "batch"},
    "default": {"cache": "80%"},
    "exclusive": {"max": "50%"},
    "namespaces": [{"match": ["ci"], "ceiling": {"cache": "30%", "network": {"ingress": "1M"}}}],
    "hooks": {"network": "false"},
}


def maps_in(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from maps_in(item)


def test_keys_of_a_newer_config_are_ignored_at_every_depth():
    node, newer = SimulatedNode("skx", json.dumps(KNOWN)), json.loads(json.dumps(KNOWN))
    for each in list(maps_in(newer)):
        if each is not newer["classes"]:  # A key there is a class's name.
            each["future"] = {"limit": ["5 slices"]}
    state = resctrlnode.read_node(with_status(published(node), config=json.dumps(newer)))
    assert state.policy.config == node.config


def test_a_choice_of_a_newer_config_counts_as_the_default():
    newer = json.dumps({"monitoring": "sampled", "onFailure": "fail", "classes": {"gold": {"cache": "50%"}}})
    config = resctrlnode.read_node(with_status(published(SimulatedNode()), config=newer)).policy.config
    assert (config.monitoring, config.fail, list(config.classes)) == ("all", True, ["gold"])


def test_the_fields_groups_and_states_of_a_newer_agent_do_not_stop_a_plan():
    node = SimulatedNode("skx", CONFIG)
    found = published(node)
    status = found["status"]
    for each in (found, status, status["agent"], status["hardware"], status["hardware"]["caches"]["L3"]):
        each["future"] = {"a": [1]}
    status["agent"]["state"], status["placement"] = "Draining", "Early"
    status["hardware"]["caches"]["L4"] = status["hardware"]["caches"]["L3"]
    lines = {"L3": {"0": "3", "1": "3"}, "L4": {"0": "on"}}
    status["groups"].append({"name": "cachelet-quota-1", "kind": "quota", "schemata": lines, "pods": ["q"], "x": 1})

    state = resctrlnode.read_node(found)
    assert state.alive(NOW)
    assert state.policy.hardware == node.layout.policy.hardware
    assert state.layout.free_slots == node.layout.free_slots - 1
    foreseen = plan(
        Inputs(state.policy, all_workloads(state.policy, [pod("new", cache="2ways")]), state.tree, state.layout)
    )
    assert foreseen.placements["new"].outcome.state == "Applied"


def test_bandwidth_in_an_unknown_unit_is_left_out_and_the_cache_still_counts():
    found = published(SimulatedNode("skx", CONFIG))
    found["status"]["hardware"]["bandwidth"]["unit"] = "tokens"
    found["status"]["groups"][0]["schemata"]["MB"] = {"0": "0.5", "1": "0.5"}
    state = resctrlnode.read_node(found)
    assert state.policy.hardware.bandwidth is None
    assert state.tree["cachelet-class-zinc"].schemata == {"L3": {0: 0x3C, 1: 0x3C}}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"config": '{"default": {"cache": "3slices"}}'}, "config: default.cache: expected a size"),
        ({"config": "{"}, "config: line 2, column 1: not valid YAML or JSON"),
        ({"hardware": {"caches": {"L3": {}}}}, "missing required field `domains`"),
        ({"groups": [{}]}, "missing required field `name`"),
        ({"agent": {"version": "1", "state": "Running", "heartbeatTime": "noon", "heartbeatSeconds": 60}}, "noon"),
    ],
)
def test_a_status_that_cannot_be_read_names_its_node_the_agents_version_and_the_cause(change, cause):
    with pytest.raises(InputError, match="ResctrlNode n1: cannot read the status from an agent of version '1': ") as e:
        resctrlnode.read_node(with_status(published(SimulatedNode()), **change))
    assert cause in str(e.value)


@pytest.mark.parametrize(("status", "says"), [(None, "has not reported yet"), ({"config": "{}"}, "unknown version")])
def test_a_status_that_no_agent_wrote_is_refused(status, says):
    with pytest.raises(InputError, match=f"ResctrlNode n1: .*{says}"):
        resctrlnode.read_node({"metadata": {"name": "n1"}, "status": status})
