"""Claims, keys and topology, with the replicas given by annotations."""

from dataclasses import replace

import pytest

from tests.storage.objects import STORK, annotated, claim, storage_class, volume
from tests.support.waiting import wait_for

ALL = ["n1", "n2", "n3"]


@pytest.fixture
def rig(rig):
    rig.add_nodes(*ALL)
    rig.start()
    return rig


def test_a_pod_without_claims_is_not_looked_at(rig):
    cycle = rig.cycle(volumes=[{"name": "tmp", "emptyDir": {}}], preferLocalNodeOnly="true")
    assert rig.filter(cycle) == (ALL, {})
    assert rig.engine.score(cycle, ALL) == {}


def test_the_volumes_of_a_reservations_template_do_not_count(rig):
    assert rig.kept("missing") == []
    assert rig.filter(replace(rig.cycle("missing"), reservation=object())) == (ALL, {})


def test_a_generic_ephemeral_volume_counts_as_a_claim(rig):
    volumes = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}}]
    assert rig.reasons(volumes=volumes) == {"claim web-scratch does not exist"}
    rig.api.put(claim("web-scratch"), annotated("web-scratch", "n2"))
    assert rig.points(volumes=volumes) == {"n1": 5, "n2": 100, "n3": 5}


def test_a_claim_that_is_mounted_twice_counts_once(rig):
    rig.api.put(claim("a"), annotated("a", "n1"), claim("b"), annotated("b", "n2"))
    assert rig.points("a", "a", "b", most=200) == {"n1": 100, "n2": 100, "n3": 5}


def test_a_claim_of_another_namespace_is_not_the_pods(rig):
    other = claim("data")
    other["metadata"]["namespace"] = "other"
    rig.api.put(other, annotated("data", "n1"))
    assert rig.reasons("data") == {"claim data does not exist"}


def test_a_volume_that_no_source_knows_keeps_every_node_even_for_a_strict_pod(rig):
    rig.api.put(claim("data", preferRemoteNodeOnly="true"), volume("data"))
    assert rig.points("data", preferLocalNodeOnly="true") == dict.fromkeys(ALL, 5)


def test_local_only_needs_a_replica_of_every_ordinary_volume(rig):
    rig.api.put(claim("a"), annotated("a", "n1,n2"), claim("b"), annotated("b", "n2,n3"))
    rig.api.put(claim("nfs"), annotated("nfs", "n1", "true"))
    assert rig.filter(rig.cycle("a", "b", "nfs", preferLocalNodeOnly="true")) == (
        ["n2"],
        {
            "n1": f"{STORK}preferLocalNodeOnly: the node holds no replica of claim b",
            "n3": f"{STORK}preferLocalNodeOnly: the node holds no replica of claim a",
        },
    )


def test_both_strict_keys_are_named_when_they_leave_nothing_together(rig):
    rig.api.put(claim("a"), annotated("a", "n1"), claim("b", preferRemoteNodeOnly="1"), annotated("b", "n1", "true"))
    rules = {reason.partition(":")[0] for reason in rig.reasons("a", "b", preferLocalNodeOnly="true")}
    assert rules == {f"{STORK}preferLocalNodeOnly", f"{STORK}preferRemoteNodeOnly"}


def test_distance_wins_when_a_pod_has_both_kinds(rig):
    rig.api.put(claim("a"), annotated("a", "n1,n2"), claim("nfs"), annotated("nfs", "n1", "true"))
    assert rig.points("a", "nfs", most=200) == {"n1": 5, "n2": 200, "n3": 100}


def test_several_shared_volumes_add_their_points_once(rig):
    rig.api.put(claim("a"), annotated("a", "n1", "true"), claim("b"), annotated("b", "n2", "true"))
    assert rig.points("a", "b") == {"n1": 5, "n2": 5, "n3": 100}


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
def test_the_keys_of_a_shared_volume(rig, of_class, of_claim, expected):
    rig.api.put(storage_class("nfs", **of_class), claim("data", "nfs", **of_claim), annotated("data", "n1", "true"))
    assert rig.points("data", preferLocalNodeOnly="true") == expected


def test_a_rack_counts_within_its_zone_and_a_zone_within_its_region(rig):
    rig.add_nodes("n1", "rack", rack="r", zone="z", region="g")
    rig.add_nodes("zone", zone="z", region="g")
    rig.add_nodes("region", rack="r", zone="other", region="g")
    rig.add_nodes("far", rack="r", zone="z", region="other")
    rig.api.put(claim("data"), annotated("data", "n1"))
    assert rig.points("data") == {"n1": 100, "rack": 50, "zone": 25, "region": 10, "far": 5, "n2": 5, "n3": 5}
    rig.add_nodes("far", rack="r", zone="z", region="g")
    assert rig.points("data")["far"] == 50


@pytest.mark.parametrize("typed", ["n1,n3", " n1 , n3 ,", "n1\r\nn3\r\n", "N1; N3", "\ufeffn1\u00a0n3", "n1,n3,gone"])
def test_replica_nodes_as_people_type_them(rig, typed):
    rig.api.put(claim("data"), annotated("data", typed, " True "))
    assert rig.points("data") == {"n1": 5, "n2": 100, "n3": 5}


@pytest.mark.parametrize(
    ("nodes", "shared", "cause"), [('["n1"]', "true", "not a node's name"), ("n1", "nfs", "true or")]
)
def test_annotations_that_cannot_be_read_are_a_failed_look_up(rig, caplog, nodes, shared, cause):
    rig.api.put(claim("data"), annotated("data", nodes, shared))
    (logged,) = caplog.messages
    assert logged.startswith("PersistentVolume pv-data: cachelet.io/")
    assert cause in logged
    assert rig.kept("data") == ALL
    assert rig.kept("data", preferLocalNodeOnly="true") == []
    assert rig.failed_lookups("annotations") == 2


def test_pending_pods_are_reconsidered_only_for_what_they_wait_for(rig):
    assert rig.reasons("data") == {"claim data does not exist"}
    rig.api.put(claim("other"), annotated("other", "n1"))
    assert rig.reconsidered == 0
    steps = [
        (claim("data", "late", bound=False), {"claim data is not bound"}),
        (claim("data", "late", preferRemoteNodeOnly="true"), {"the volume of claim data does not exist"}),
        (annotated("data", "n1,n2,n3", "true"), None),
    ]
    for count, (manifest, reasons) in enumerate(steps, 1):
        rig.api.put(manifest)
        assert rig.reconsidered == count
        assert rig.kept("data") == []
        assert reasons in (None, rig.reasons("data"))
    rig.api.end_watches("", expired=True)
    wait_for("a resync", lambda: rig.api.watching("") == 3)
    assert rig.reconsidered == 3
    rig.api.put(annotated("data", "n1,n2", "true"))
    assert (rig.reconsidered, rig.kept("data")) == (4, ["n3"])


def test_a_class_that_comes_late_lets_its_claims_pods_in(rig):
    rig.api.put(claim("data", "late", bound=False))
    assert rig.kept("data") == []
    rig.api.put(storage_class("late", "WaitForFirstConsumer"))
    assert (rig.reconsidered, rig.kept("data")) == (1, ALL)
