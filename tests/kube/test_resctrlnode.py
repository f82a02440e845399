import json

import jsonschema
import pytest
import yaml

from cachelet.errors import InputError
from cachelet.kube import resctrlnode
from cachelet.planner.inputs import Inputs
from cachelet.planner.plan import plan
from cachelet.policy.workloads import all_workloads
from tests.support.node import Node, pod
from tests.support.paths import ROOT

CONFIG = "{classes: {zinc: {cache: 0x3c}, batch: {cache: 0-30%, bandwidth: 30%}}, exclusive: {max: 50%}}"
NOW = 1_800_000_000


def published(node, running=True):
    """As it comes back from the API server, which sorts keys."""
    view = node.hook.manager.node
    status = resctrlnode.describe(view.layout, view.schemata) | {"agent": resctrlnode.describe_agent("1", running, NOW)}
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
    node = Node(profile, CONFIG, start=False)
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
    node = Node("spr", CONFIG)
    node.run(pod("a", cache="2ways", exclusive="true"))
    jsonschema.validate(published(node), closed(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]))


def test_an_ordinary_pod_does_not_change_the_status():
    node = Node()
    before = published(node)
    node.run(pod("plain"))
    assert published(node) == before


def test_an_agent_is_alive_until_it_stops_or_misses_three_heartbeats():
    node = Node()
    state = resctrlnode.read_node(published(node))
    assert [state.alive(NOW + beats * resctrlnode.HEARTBEAT) for beats in (0, 2.9, 3.1)] == [True, True, False]
    assert not resctrlnode.read_node(published(node, running=False)).alive(NOW)


@pytest.mark.parametrize("change", [{"config": '{"clases": {}}'}, {"hardware": {}}, {"groups": [{}]}, None])
def test_a_status_that_cannot_be_read_names_its_node(change):
    found = published(Node())
    with pytest.raises(InputError, match="ResctrlNode n1: "):
        resctrlnode.read_node(found | {"status": change and found["status"] | change})
