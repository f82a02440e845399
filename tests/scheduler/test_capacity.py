import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachelet.kube.pods import to_pod
from cachelet.scheduler.records import PodRecord, read_agent_record, read_pod_record
from tests.scheduler.offline import OfflineScheduler, manifest, resctrl_node
from tests.support import workloads
from tests.support.throttles import throttle

THREE_SLOTS = "spr:cdp,cdpl2"
EXCLUSIVE = "exclusive: {max: 50%}"
CEILING = "namespaces: [{match: [default], ceiling: {cache: 20%, l2: 50%}}]"
NO_SLOT = "no free control group"


@pytest.mark.parametrize(
    ("profile", "config", "wanted", "reason"),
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
def test_an_empty_node(scheduler, profile, config, wanted, reason):
    scheduler.add_node("n", profile, config)
    found = scheduler.filter(manifest("web", **wanted))["n"]
    assert reason in found if reason else found == ""


def test_a_full_node_takes_only_a_pod_that_shares(scheduler):
    scheduler.add_node("full", THREE_SLOTS, foreign=["COS1"])
    scheduler.add_node("empty", THREE_SLOTS)
    scheduler.bind("a", "full", cache="1way")
    scheduler.bind("b", "full", cache="2ways")
    assert scheduler.filter(manifest("web", cache="3ways")) == {"full": NO_SLOT, "empty": ""}
    assert scheduler.filter(manifest("web", cache="2ways")) == {"full": "", "empty": ""}
    assert (
        scheduler.scores(manifest("web", cache="2ways"))["full"]
        > scheduler.scores(manifest("web", cache="2ways"))["empty"]
    )
    scheduler.cluster.set_pod("a", None)
    assert scheduler.filter(manifest("web", cache="3ways")) == {"full": "", "empty": ""}


@pytest.mark.parametrize("foreign", [["COS1"], ["COS1", "COS2"]], ids=["a free slot", "a slot taken from a pod"])
def test_the_group_of_a_throttled_pod_counts_although_the_pod_asks_for_nothing(scheduler, foreign):
    pods = [to_pod(manifest("a", cache="9ways")), to_pod(manifest("noisy"))]
    scheduler.add_node("n", THREE_SLOTS, foreign=foreign, pods=pods, throttles={"noisy": (throttle(),)})
    scheduler.bind("a", "n", cache="9ways")
    scheduler.bind("noisy", "n")
    assert scheduler.filter(manifest("web", cache="3ways")) == {"n": NO_SLOT}
    assert scheduler.filter(manifest("web", cache="9ways")) == {"n": "" if len(foreign) == 1 else NO_SLOT}


def test_namespaces_share_results_only_while_no_config_tells_them_apart(scheduler):
    def reasons(namespace):
        return scheduler.filter(manifest("web", namespace, cache="2ways", exclusive="true"))

    scheduler.add_node("open", "skx", EXCLUSIVE)
    assert reasons("prod") == reasons("dev-1") == {"open": ""}
    scheduler.add_node("ruled", "skx", EXCLUSIVE + "\nnamespaces: [{match: [dev-*], exclusive: false}]")
    assert "may not have exclusive ways" in reasons("dev-1")["ruled"]
    assert reasons("prod") == {"open": "", "ruled": ""}


def test_a_metered_limit_is_never_shared(scheduler):
    scheduler.add_node("n", "amd:cdp")
    scheduler.add_node("other")
    for number in range(7):
        scheduler.bind(f"p{number}", "n", bandwidth="4GB/s")
    assert scheduler.filter(manifest("web", bandwidth="4GB/s"))["n"] == NO_SLOT


def test_a_pod_that_only_the_agent_still_has_keeps_its_slot(scheduler):
    terminating = [to_pod(manifest(f"p{ways}", cache=f"{ways}ways")) for ways in (1, 2, 3)]
    scheduler.add_node("n", THREE_SLOTS, pods=terminating)
    assert scheduler.filter(manifest("web", cache="4ways")) == {"n": NO_SLOT}
    scheduler.add_node("n", THREE_SLOTS, pods=terminating[1:])
    assert scheduler.filter(manifest("web", cache="4ways")) == {"n": ""}


def test_exclusive_ways_do_not_shrink_the_pool_below_a_running_pods_size(scheduler):
    scheduler.add_node("n", "skx", EXCLUSIVE)
    scheduler.bind("wide", "n", cache="9ways")
    assert scheduler.filter(manifest("web", cache="2ways", exclusive="true")) == {"n": ""}
    assert "too few shared ways" in scheduler.filter(manifest("web", cache="3ways", exclusive="true"))["n"]


def test_only_a_pod_of_lower_priority_is_kept_from_the_ways_that_a_class_needs(scheduler):
    config = EXCLUSIVE + "\nclasses: {wide: {cache: 9ways}}\nqos: {BE: wide}"
    for node, priority in (("critical", 10), ("ordinary", 0)):
        scheduler.add_node(node, "skx", config)
        running = manifest(f"on-{node}", node=node) | {"status": {"qosClass": "BestEffort"}}
        running["spec"]["priority"] = priority
        scheduler.cluster.set_pod(f"on-{node}", read_pod_record(running))
    newcomer = manifest("web", cache="3ways", exclusive="true")
    found = scheduler.filter(newcomer)
    assert "too few shared ways" in found["critical"]
    assert found["ordinary"] == ""
    newcomer["spec"]["priority"] = 10
    assert scheduler.filter(newcomer) == {"critical": "", "ordinary": ""}


def test_an_agent_that_misses_its_heartbeats_is_gone(scheduler):
    scheduler.add_node("n", "skx")
    scheduler.cluster.expire_agents(time.time() + 170)
    assert scheduler.filter(manifest("web", cache="25%")) == {"n": ""}
    scheduler.cluster.expire_agents(time.time() + 190)
    assert "no agent" in scheduler.filter(manifest("web", cache="25%"))["n"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"config": '{"classes": {"gold": {"cache": "3 furlongs"}}}'}, "furlongs"),
        ({"hardware": {"caches": "in a later form"}}, "hardware.caches"),
    ],
)
def test_an_unreadable_resctrl_node_is_a_version_mismatch_and_not_a_missing_agent(scheduler, caplog, change, cause):
    def report(name, **change):
        found = resctrl_node(name, "skx")
        found["status"] |= change
        scheduler.cluster.set_agent(name, read_agent_record(found), time.time())

    pod = manifest("web", cache="25%")
    for name in ("a", "b"):
        scheduler.add_node(name, "skx")
    assert scheduler.filter(pod) == {"a": "", "b": ""}
    for name in ("a", "b", "a"):
        report(name, **change)
    (reason,) = set(scheduler.filter(pod).values())
    assert reason.startswith("version mismatch: the node's ResctrlNode is unreadable (")
    assert cause in reason
    assert [message.split(": ")[:2] for message in caplog.messages] == [[f"node {n}", "version mismatch"] for n in "ab"]
    assert scheduler.ask("filter", Pod=pod, NodeNames=["a"])["FailedAndUnresolvableNodes"] == {
        "a": f"cachelet: {reason}"
    }
    assert scheduler.filter(manifest("plain")) == {"a": "", "b": ""}
    report("a")
    assert scheduler.filter(pod) == {"a": "", "b": reason}


def test_a_resctrl_node_without_a_status_has_no_agent_yet(scheduler):
    scheduler.add_node("n")
    scheduler.cluster.set_agent("n", read_agent_record({"metadata": {"name": "n"}}), time.time())
    assert scheduler.filter(manifest("web", cache="25%")) == {"n": "no agent is running on the node"}


@pytest.mark.parametrize(("kind", "scores"), [("pack-ways", [8, 3]), ("spread-ways", [1, 6])])
def test_packing_and_spreading(scheduler, kind, scores):
    scheduler.configure(
        {"plugins": [{"type": kind}], "profiles": [{"name": "default", "plugins": [{"pluginRef": kind}]}]}
    )
    for name in ("used", "empty"):
        scheduler.add_node(name, "skx", EXCLUSIVE)
    scheduler.bind("a", "used", cache="3ways", exclusive="true")
    assert scheduler.scores(manifest("web", cache="2ways", exclusive="true")) == {"used": scores[0], "empty": scores[1]}
    assert set(scheduler.scores(manifest("web", cache="2ways")).values()) == {0}


def test_preempt_keeps_only_the_nodes_where_the_victims_free_enough(scheduler):
    for node in ("helps", "useless"):
        scheduler.add_node(node, "skx", EXCLUSIVE)
        scheduler.bind(f"{node}-holder", node, cache="5ways", exclusive="true")
        scheduler.bind(f"{node}-plain", node)
    victims = {"helps": "helps-holder", "useless": "useless-plain"}
    meta = {node: {"Pods": [{"UID": uid}], "NumPDBViolations": 1} for node, uid in victims.items()}
    whole = {node: {"Pods": [manifest(uid)], "NumPDBViolations": 1} for node, uid in victims.items()}
    pod = manifest("web", cache="3ways", exclusive="true")
    for request in ({"NodeNameToMetaVictims": meta}, {"NodeNameToVictims": whole, "NodeNameToMetaVictims": None}):
        assert scheduler.ask("preempt", Pod=pod, **request) == {"NodeNameToMetaVictims": {"helps": meta["helps"]}}


_PODS = workloads.pods() | workloads.pods(exclusive=True)


@pytest.mark.slow
@given(
    workloads.MACHINES,
    workloads.CONFIGS,
    st.lists(st.lists(_PODS, max_size=6), min_size=3, max_size=6),
    st.lists(_PODS),
)
def test_a_cached_result_is_what_planning_that_very_node_gives(machine, config, nodes, candidates):
    scheduler = OfflineScheduler()
    for number, pods in enumerate(nodes):
        name = f"n{number}"
        pods = [replace(pod, uid=f"{name}-{index}") for index, pod in enumerate(pods)]
        scheduler.add_node(name, machine, config, pods=pods[:2])
        for pod in pods[number % 2 :]:
            scheduler.cluster.set_pod(pod.uid, PodRecord(pod.uid, pod, name))
    for pod in (*candidates, *nodes[0]):
        for name in scheduler.cluster.nodes:
            info = scheduler.cluster.node_info(name)
            assert scheduler.cluster.fit_cache.results(pod)[name] == info.check_pod(pod)
            assert scheduler.cluster.fit_cache.results(pod, reserving=True)[name] == info.check_template(pod)


def test_no_pod_is_kept_off_an_observing_node(scheduler):
    scheduler.add_node("observing", "skx-stock", "mode: Observe")
    scheduler.add_node("enforcing", "skx-stock")
    for wanted in ({"cache": "25%"}, {"class_": "gold"}):
        reasons = scheduler.filter(manifest("web", **wanted))
        assert (reasons["observing"], bool(reasons["enforcing"])) == ("", True)
