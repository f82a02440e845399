"""What a pod's event says that it was granted."""

from queue import SimpleQueue
from types import SimpleNamespace

import pytest

from cachelet.api.pod import PlannedPod, PodNetwork
from cachelet.kube.conditions import Conditions
from cachelet.kube.pods import ApiPod
from cachelet.status.grant import describe_whole_grant
from tests.control.test_containers import SIDECAR, NodeWithContainers
from tests.support.node import SimulatedNode, pod


def event_and_condition(node, uid):
    events, patches = SimpleQueue(), []
    api = SimpleNamespace(patch=lambda path, body, kind: patches.append(body))
    conditions = Conditions(api, node.status, SimpleNamespace(emit=lambda *event: events.put(event[2])))
    conditions.queue.start()
    try:
        conditions.object_changed(uid, ApiPod(node.pods[uid], uid))
        return events.get(timeout=60), patches[0]["status"]["conditions"][0]["message"]
    finally:
        conditions.queue.stop()


def test_the_event_is_in_words_and_the_condition_as_it_was_released():
    node = SimulatedNode()
    node.run(pod("a", cache="0x4"))
    assert event_and_condition(node, "a") == (
        "Granted 1 way of L3 (1.45Mi, mask 0x4), and no bandwidth limit",
        "Granted L3=4 MB=100",
    )


@pytest.mark.parametrize(
    ("profile", "config", "asks", "ending"),
    [
        ("amd", "", {"bandwidth": "4GB/s"}, "16 ways of L3 (16Mi, mask 0xffff), and a bandwidth limit of 4GB/s"),
        ("no-size", "", {"cache": "2ways", "bandwidth": "25%"}, "L3 (mask 0x3), and a bandwidth limit of 30%"),
        ("skx", "mode: Observe", {"cache": "2ways"}, "with 2 ways of L3 (2.91Mi, mask 0x3), and no bandwidth limit"),
        (
            "skx",
            'classes: {c: {cache: {all: 1way, "1": 2ways}}}',
            {"class_": "c"},
            "mask 0x1) on domain 0, 2 ways of L3 (2.91Mi, mask 0x3) on domain 1, and no bandwidth limit",
        ),
    ],
)
def test_amounts_are_in_the_units_that_people_write(profile, config, asks, ending):
    node = SimulatedNode(profile, config)
    node.run(pod("a", **asks))
    assert event_and_condition(node, "a")[0].endswith(ending)


def test_exclusive_ways_and_containers_in_other_groups_are_named():
    event, _ = event_and_condition(NodeWithContainers().create(SIDECAR), "web")
    assert event.startswith("Granted 3 exclusive ways of L3 (4.36Mi, mask 0x7), and no bandwidth limit; 2 ways of L3")
    assert "for the container envoy" in event


def test_network_limits_are_named():
    limited = PlannedPod(network=PodNetwork(ingress=5_000_000, egress=10_000_000))
    assert describe_whole_grant(limited) == "5Mbit/s of ingress and 10Mbit/s of egress"
