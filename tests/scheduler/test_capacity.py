import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachelet.kube.pods import to_pod
from cachelet.scheduler.records import PodRecord
from tests.scheduler.stage import Stage, manifest
from tests.support import workloads

THREE_SLOTS = "spr:cdp,cdpl2"
EXCLUSIVE = "exclusive: {max: 50%}"
CEILING = "namespaces: [{match: [default], ceiling: {cache: 20%, l2: 50%}}]"
NO_SLOT = "no free control group"


@pytest.mark.parametrize(
    ("profile", "config", "asks", "reason"),
    [
        ("", "", {}, ""),
        ("", "", {"cahce": "25%"}, ""),
        ("", "", {"cache": "25%"}, "no agent"),
        ("skx", "", {"cache": "25%", "cahce": "1"}, ""),
        ("skx", CEILING, {"cache": "90%"}, ""),
        ("skx", "", {"class_": "gold"}, "would reject it (cachelet.io/class: there is no class 'gold'"),
        ("skx", "", {"cache": "2ways", "exclusive": "true"}, "would reject it"),
        ("skx", "", {"cache": "64Mi"}, "lacks the hardware"),
        ("skx", "", {"bandwidth": "4GB/s"}, "lacks the hardware"),
        ("skx-stock", "", {"cache": "25%"}, "lacks the hardware"),
        ("skx-stock", "", {"bandwidth": "30%"}, ""),
        ("monitor-only", "", {"bandwidth": "30%"}, "lacks the hardware"),
        ("skx", EXCLUSIVE, {"cache": "9ways", "exclusive": "true"}, "exclusive.max"),
    ],
)
def test_an_empty_node(stage, profile, config, asks, reason):
    stage.add_node("n", profile, config)
    found = stage.filter(manifest("web", **asks))["n"]
    assert reason in found if reason else found == ""


def test_a_full_node_takes_only_a_pod_that_shares(stage):
    stage.add_node("full", THREE_SLOTS, foreign=["COS1"])
    stage.add_node("empty", THREE_SLOTS)
    stage.bind("a", "full", cache="1way")
    stage.bind("b", "full", cache="2ways")
    assert stage.filter(manifest("web", cache="3ways")) == {"full": NO_SLOT, "empty": ""}
    assert stage.filter(manifest("web", cache="2ways")) == {"full": "", "empty": ""}
    assert stage.scores(manifest("web", cache="2ways"))["full"] > stage.scores(manifest("web", cache="2ways"))["empty"]
    stage.cluster.set_pod("a", None)
    assert stage.filter(manifest("web", cache="3ways")) == {"full": "", "empty": ""}


def test_namespaces_share_verdicts_only_while_no_config_tells_them_apart(stage):
    def reasons(namespace):
        return stage.filter(manifest("web", namespace, cache="2ways", exclusive="true"))

    stage.add_node("open", "skx", EXCLUSIVE)
    assert reasons("prod") == reasons("dev-1") == {"open": ""}
    stage.add_node("ruled", "skx", EXCLUSIVE + "\nnamespaces: [{match: [dev-*], exclusive: false}]")
    assert "may not have exclusive ways" in reasons("dev-1")["ruled"]
    assert reasons("prod") == {"open": "", "ruled": ""}


def test_a_metered_limit_is_never_shared(stage):
    stage.add_node("n", "amd:cdp")
    stage.add_node("other")
    for number in range(7):
        stage.bind(f"p{number}", "n", bandwidth="4GB/s")
    assert stage.filter(manifest("web", bandwidth="4GB/s"))["n"] == NO_SLOT


def test_a_pod_that_only_the_agent_still_has_keeps_its_slot(stage):
    lingering = [to_pod(manifest(f"p{ways}", cache=f"{ways}ways")) for ways in (1, 2, 3)]
    stage.add_node("n", THREE_SLOTS, pods=lingering)
    assert stage.filter(manifest("web", cache="4ways")) == {"n": NO_SLOT}
    stage.add_node("n", THREE_SLOTS, pods=lingering[1:])
    assert stage.filter(manifest("web", cache="4ways")) == {"n": ""}


def test_exclusive_ways_do_not_squeeze_a_pod_that_has_its_size(stage):
    stage.add_node("n", "skx", EXCLUSIVE)
    stage.bind("wide", "n", cache="9ways")
    assert stage.filter(manifest("web", cache="2ways", exclusive="true")) == {"n": ""}
    assert "too few shared ways" in stage.filter(manifest("web", cache="3ways", exclusive="true"))["n"]


def test_an_agent_that_misses_its_heartbeats_is_gone(stage):
    stage.add_node("n", "skx")
    stage.cluster.expire_agents(time.time() + 170)
    assert stage.filter(manifest("web", cache="25%")) == {"n": ""}
    stage.cluster.expire_agents(time.time() + 190)
    assert "no agent" in stage.filter(manifest("web", cache="25%"))["n"]


@pytest.mark.parametrize(("kind", "scores"), [("pack-ways", [8, 3]), ("spread-ways", [1, 6])])
def test_packing_and_spreading(stage, kind, scores):
    stage.configure({"plugins": [{"type": kind}], "profiles": [{"name": "default", "plugins": [{"pluginRef": kind}]}]})
    for name in ("used", "empty"):
        stage.add_node(name, "skx", EXCLUSIVE)
    stage.bind("a", "used", cache="3ways", exclusive="true")
    assert stage.scores(manifest("web", cache="2ways", exclusive="true")) == {"used": scores[0], "empty": scores[1]}
    assert set(stage.scores(manifest("web", cache="2ways")).values()) == {0}


def test_preempt_keeps_only_the_nodes_where_the_victims_make_room(stage):
    for node in ("helps", "useless"):
        stage.add_node(node, "skx", EXCLUSIVE)
        stage.bind(f"{node}-holder", node, cache="5ways", exclusive="true")
        stage.bind(f"{node}-plain", node)
    victims = {"helps": "helps-holder", "useless": "useless-plain"}
    meta = {node: {"Pods": [{"UID": uid}], "NumPDBViolations": 1} for node, uid in victims.items()}
    whole = {node: {"Pods": [manifest(uid)], "NumPDBViolations": 1} for node, uid in victims.items()}
    pod = manifest("web", cache="3ways", exclusive="true")
    for request in ({"NodeNameToMetaVictims": meta}, {"NodeNameToVictims": whole, "NodeNameToMetaVictims": None}):
        assert stage.ask("preempt", Pod=pod, **request) == {"NodeNameToMetaVictims": {"helps": meta["helps"]}}


_PODS = workloads.pods() | workloads.pods(exclusive=True)


@pytest.mark.slow
@given(
    workloads.MACHINES,
    workloads.CONFIGS,
    st.lists(st.lists(_PODS, max_size=6), min_size=3, max_size=6),
    st.lists(_PODS),
)
def test_a_remembered_verdict_is_what_planning_that_very_node_gives(machine, config, nodes, candidates):
    stage = Stage()
    for number, pods in enumerate(nodes):
        name = f"n{number}"
        pods = [replace(pod, uid=f"{name}-{index}") for index, pod in enumerate(pods)]
        stage.add_node(name, machine, config, pods=pods[:2])
        for pod in pods[number % 2 :]:
            stage.cluster.set_pod(pod.uid, PodRecord(pod.uid, pod, name))
    for pod in (*candidates, *nodes[0]):
        for name in stage.cluster.nodes:
            room = stage.cluster.room(name)
            assert stage.cluster.verdicts.of(pod)[name] == room.judge_pod(pod)
            assert stage.cluster.verdicts.of(pod, reserving=True)[name] == room.judge_template(pod)
