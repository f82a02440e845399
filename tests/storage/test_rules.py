"""Claims, keys and topology, with the replicas given by annotations."""

from dataclasses import replace

import pytest

from cachelet.scheduler.records import read_node_record
from tests.storage.objects import STORK, annotated, claim, storage_class, volume
from tests.support.waiting import wait_for

ALL = ["n1", "n2", "n3"]


@pytest.fixture
def harness(harness):
    harness.add_nodes(*ALL)
    harness.start()
    return harness


def test_a_pod_without_claims_is_not_looked_at(harness):
    cycle = harness.cycle(volumes=[{"name": "tmp", "emptyDir": {}}], preferLocalNodeOnly="true")
    assert harness.filter(cycle) == (ALL, {})
    assert harness.engine.score(cycle, ALL) == {}


def test_the_volumes_of_a_reservations_template_do_not_count(harness):
    assert harness.kept("missing") == []
    assert harness.filter(replace(harness.cycle("missing"), reservation=object())) == (ALL, {})


def test_a_generic_ephemeral_volume_counts_as_a_claim(harness):
    volumes = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}}]
    assert harness.reasons(volumes=volumes) == {"claim web-scratch does not exist"}
    harness.api.put(claim("web-scratch"), annotated("web-scratch", "n2"))
    assert harness.points(volumes=volumes) == {"n1": 5, "n2": 100, "n3": 5}


def test_a_claim_that_is_mounted_twice_counts_once(harness):
    harness.api.put(claim("a"), annotated("a", "n1"), claim("b"), annotated("b", "n2"))
    assert harness.points("a", "a", "b", most=200) == {"n1": 100, "n2": 100, "n3": 5}


def test_a_claim_of_another_namespace_is_not_the_pods(harness):
    other = claim("data")
    other["metadata"]["namespace"] = "other"
    harness.api.put(other, annotated("data", "n1"))
    assert harness.reasons("data") == {"claim data does not exist"}


def test_a_volume_that_no_source_knows_keeps_every_node_even_for_a_strict_pod(harness):
    harness.api.put(claim("data", preferRemoteNodeOnly="true"), volume("data"))
    assert harness.points("data", preferLocalNodeOnly="true") == dict.fromkeys(ALL, 5)


def test_local_only_needs_a_replica_of_every_ordinary_volume(harness):
    harness.api.put(claim("a"), annotated("a", "n1,n2"), claim("b"), annotated("b", "n2,n3"))
    harness.api.put(claim("nfs"), annotated("nfs", "n1", "true"))
    assert harness.filter(harness.cycle("a", "b", "nfs", preferLocalNodeOnly="true")) == (
        ["n2"],
        {
            "n1": f"{STORK}preferLocalNodeOnly: the node holds no replica of claim b",
            "n3": f"{STORK}preferLocalNodeOnly: the node holds no replica of claim a",
        },
    )


def test_both_strict_keys_are_named_when_they_leave_nothing_together(harness):
    harness.api.put(
        claim("a"), annotated("a", "n1"), claim("b", preferRemoteNodeOnly="1"), annotated("b", "n1", "true")
    )
    rules = {reason.partition(":")[0] for reason in harness.reasons("a", "b", preferLocalNodeOnly="true")}
    assert rules == {f"{STORK}preferLocalNodeOnly", f"{STORK}preferRemoteNodeOnly"}


def test_distance_wins_when_a_pod_has_both_kinds(harness):
    harness.api.put(claim("a"), annotated("a", "n1,n2"), claim("nfs"), annotated("nfs", "n1", "true"))
    assert harness.points("a", "nfs", most=200) == {"n1": 5, "n2": 200, "n3": 100}


def test_several_shared_volumes_add_their_points_once(harness):
    harness.api.put(claim("a"), annotated("a", "n1", "true"), claim("b"), annotated("b", "n2", "true"))
    assert harness.points("a", "b") == {"n1": 5, "n2": 5, "n3": 100}


STRICT, AWAY, BESIDE = {"n2": 100, "n3": 100}, {"n1": 5, "n2": 100, "n3": 100}, {"n1": 100, "n2": 5, "n3": 5}


@pytest.mark.parametrize(
    ("of_class", "of_claim", "expected"),
    [
        *(({"preferRemoteNodeOnly": word}, {}, STRICT) for word in ("1", "t", "T", "true", "TRUE", "True")),
        *(({"preferRemoteNode": word}, {}, BESIDE) for word in ("0", "f", "F", "false", "FALSE", "False")),
        ({"preferRemoteNodeOnly": "yes"}, {}, AWAY),
        ({"preferRemoteNode": "no"}, {}, AWAY),
        ({"preferRemoteNodeOnly": "true"}, {"preferRemoteNodeOnly": "false"}, AWAY),
        ({"preferRemoteNodeOnly": "false"}, {"preferRemoteNodeOnly": "true"}, STRICT),
        ({"preferRemoteNodeOnly": "true"}, {"preferRemoteNode": "false"}, BESIDE),
        ({"preferRemoteNodeOnly": "true"}, {"skipSchedulerScoring": "true"}, {"n2": 5, "n3": 5}),
    ],
)
def test_the_keys_of_a_shared_volume(harness, of_class, of_claim, expected):
    harness.api.put(storage_class("nfs", **of_class), claim("data", "nfs", **of_claim), annotated("data", "n1", "true"))
    assert harness.points("data", preferLocalNodeOnly="true") == expected


def test_a_rack_counts_within_its_zone_and_a_zone_within_its_region(harness):
    harness.add_nodes("n1", "rack", rack="r", zone="z", region="g")
    harness.add_nodes("zone", zone="z", region="g")
    harness.add_nodes("region", rack="r", zone="other", region="g")
    harness.add_nodes("far", rack="r", zone="z", region="other")
    harness.api.put(claim("data"), annotated("data", "n1"))
    assert harness.points("data") == {"n1": 100, "rack": 50, "zone": 25, "region": 10, "far": 5, "n2": 5, "n3": 5}
    harness.add_nodes("far", rack="r", zone="z", region="g")
    assert harness.points("data")["far"] == 50


@pytest.mark.parametrize("typed", ["n1,n3", " n1 , n3 ,", "n1\r\nn3\r\n", "N1; N3", "\ufeffn1\u00a0n3", "n1,n3,gone"])
def test_replica_nodes_as_people_type_them(harness, typed):
    harness.api.put(claim("data"), annotated("data", typed, " True "))
    assert harness.points("data") == {"n1": 5, "n2": 100, "n3": 5}


@pytest.mark.parametrize(
    ("nodes", "shared", "cause"), [('["n1"]', "true", "not a node's name"), ("n1", "nfs", "true or")]
)
def test_annotations_that_cannot_be_read_are_a_failed_look_up(harness, caplog, nodes, shared, cause):
    harness.api.put(claim("data"), annotated("data", nodes, shared))
    (logged,) = caplog.messages
    assert logged.startswith("PersistentVolume pv-data: cachelet.io/")
    assert cause in logged
    assert harness.kept("data") == ALL
    assert harness.kept("data", preferLocalNodeOnly="true") == []
    assert harness.failed_lookups("annotations") == 2


def test_pending_pods_are_reconsidered_only_for_what_they_wait_for(harness):
    assert harness.reasons("data") == {"claim data does not exist"}
    harness.api.put(claim("other"), annotated("other", "n1"))
    assert harness.reconsidered == 0
    steps = [
        (claim("data", "late", bound=False), {"claim data is not bound"}),
        (claim("data", "late", preferRemoteNodeOnly="true"), {"the volume of claim data does not exist"}),
        (annotated("data", "n1,n2,n3", "true"), None),
    ]
    for count, (manifest, reasons) in enumerate(steps, 1):
        harness.api.put(manifest)
        assert harness.reconsidered == count
        assert harness.kept("data") == []
        assert reasons in (None, harness.reasons("data"))
    harness.api.end_watches("", expired=True)
    wait_for("a resync", lambda: harness.api.watching("") == 3)
    assert harness.reconsidered == 3
    harness.api.put(annotated("data", "n1,n2", "true"))
    assert (harness.reconsidered, harness.kept("data")) == (4, ["n3"])


def test_a_class_that_comes_late_lets_its_claims_pods_in(harness):
    harness.api.put(claim("data", "late", bound=False))
    assert harness.kept("data") == []
    harness.api.put(storage_class("late", "WaitForFirstConsumer"))
    assert (harness.reconsidered, harness.kept("data")) == (1, ALL)


def test_a_claim_that_is_being_restored_holds_its_pod_whatever_its_storage(harness):
    harness.api.put(claim("data", **{"restore-in-progress": "true"}), volume("data"))
    assert (harness.kept("data"), harness.reasons("data")) == ([], {"claim data is being restored from a snapshot"})
    harness.api.put(claim("data", **{"restore-in-progress": "false"}))
    assert (harness.reconsidered, harness.kept("data")) == (1, ALL)


def test_a_node_that_is_unschedulable_for_storage_takes_only_pods_without_known_volumes(harness):
    def mark(value):
        metadata = {"name": "n1", "annotations": {"operator.libopenstorage.org/unschedulable": value}}
        harness.cluster.set_node("n1", read_node_record({"metadata": metadata}))

    harness.api.put(claim("data"), annotated("data", "n1"), claim("other"), volume("other"))
    mark("True")
    assert (harness.kept("data"), harness.kept("other"), harness.kept()) == (["n2", "n3"], ALL, ALL)
    mark("false")
    assert harness.kept("data") == ALL
