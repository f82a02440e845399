"""Which nodes `nodes` points out."""

import json

import pytest

from tests.kubectl.fleet import NODES

WAITING = [{"name": "/", "kind": "default", "schemata": {}, "waiting": ["a", "b"]}]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "Ready"),
        ({"slots": {"total": 7, "used": 7}}, "Full"),
        ({"slots": {"total": 7, "used": 7}, "groups": WAITING}, "Degraded,Full"),
        ({"problems": ["the config is refused"]}, "Degraded"),
        ({"guard": {"phase": "Throttling"}}, "Contended"),
        ({"guard": {"phase": "AtFloors"}}, "Contended"),
        ({"guard": {"phase": "Idle"}}, "Ready"),
        ({"mode": "Observe"}, "Observing"),
        ({"configHash": "older"}, "OtherConfig"),
        ({"configHash": ""}, "OtherConfig"),
        ({"mode": "", "configHash": ""}, "Ready"),  # as the release publishes it
        ({"age": 600, "configHash": "older"}, "AgentSilent"),
        ({"resctrl": {"message": "not mounted"}, "slots": {}}, "NoResctrl"),
        ({"slots": "many"}, "Unknown"),
    ],
    ids=str,
)
def test_a_nodes_status_has_a_word_for_each_thing_that_calls_for_attention(fleet, plugin, changes, words):
    fleet.add_node("a")
    fleet.add_node("b")
    fleet.add_node("odd", **changes)
    assert [row[:2] for row in plugin("nodes --no-headers").rows()] == [["a", "Ready"], ["b", "Ready"], ["odd", words]]
    assert json.loads(plugin("nodes odd -o=json").out)["items"][0]["status"] == words.split(",")


def test_with_as_many_nodes_on_each_config_neither_is_the_usual_one(fleet, plugin):
    fleet.add_node("a")
    fleet.add_node("b", configHash="newer")
    assert [row[1] for row in plugin("nodes --no-headers").rows()] == ["OtherConfig"] * 2


def test_a_node_without_a_status_is_listed_and_one_without_an_object_is_an_error(fleet, plugin):
    fleet.add(NODES, "new")
    result = plugin("nodes new absent -o wide")
    assert (result.code, result.err) == (1, "error: no agent has reported for absent\n")
    assert "its agent has not reported" in result.out
