"""A reservation with `replicas`. tests/lab/test_reservations.py has its writes to the API server."""

import math

import pytest

from cachelet.kube.reservations import CacheReservation, Phase
from cachelet.scheduler.reservations import status
from cachelet.scheduler.reservations.placement import schedule_reservation
from cachelet.scheduler.reservations.replicas import replica_spec, surplus
from tests.scheduler.offline import manifest

DAY = 86_400


def first(**spec):
    return CacheReservation("db", "db", created=60, spec=spec, status={"phase": "Available", "nodeName": "n0"})


def replica(name, phase, created=0, **more):
    return CacheReservation(name, name, created=created, status={"phase": phase, **more}, replica_of="db")


@pytest.mark.parametrize(
    ("given", "copied"),
    [
        ({"ttl": "1h"}, {"ttl": "1h", "expires": "1970-01-01T01:01:00Z"}),
        ({"ttl": "1h", "expires": "2030-01-01T00:00:00+02:00"}, {"ttl": "1h", "expires": "2030-01-01T00:00:00+02:00"}),
        ({"ttl": "0s", "laterField": 1}, {"ttl": 0, "laterField": 1}),
        ({"ttl": "999999999h"}, {"ttl": 0}),
    ],
)
def test_the_others_expire_with_the_first_and_have_no_replicas_of_their_own(given, copied):
    assert replica_spec(first(replicas=3, **given)) == copied


def test_a_scale_down_keeps_what_is_in_use_and_then_what_is_placed():
    others = [
        replica("failed", "Failed"),
        replica("pending", "Pending"),
        replica("newer", "Available", created=2),
        replica("older", "Available", created=1),
        replica("owned", "Available", created=3, currentOwners=[{"namespace": "a", "name": "b", "uid": "c"}]),
    ]
    deleted = [[each.name for each in surplus(first(replicas=count), others)] for count in (6, 5, 3)]
    assert deleted == [[], ["failed"], ["newer", "pending", "failed"]]
    assert len(surplus(first(), others)) == 5


def test_only_one_with_replicas_has_a_count_in_its_status():
    others = [replica("a", "Available"), replica("b", "Pending"), replica("c", "Succeeded")]
    assert status.counted(first(replicas=4), others)["availableReplicas"] == 2
    assert status.counted(first(), []) == first().status


def test_all_are_deleted_together_a_day_after_the_last_has_ended():
    def ended(time, replica_of=""):
        return CacheReservation("r", "r", status=status.ended({}, Phase.SUCCEEDED, "", "", time), replica_of=replica_of)

    assert status.deletion_time(ended(100), []) == 100 + DAY
    assert status.deletion_time(ended(100), [ended(500, "r")]) == 500 + DAY
    assert status.deletion_time(ended(100), [replica("unused", "Available")]) == math.inf
    assert status.deletion_time(ended(100, "r"), []) == math.inf


def test_they_are_spread_evenly(scheduler):
    nodes, cluster = [f"n{number}" for number in range(6)], scheduler.cluster
    for node in nodes:
        scheduler.add_node(node, "skx")
    cluster.set_reservation("db", first(replicas=12))
    spec = {"template": {"metadata": manifest("db", cache="2ways")["metadata"]}}
    for name in "abcdefghijk":
        pending = CacheReservation(name, name, spec=spec, replica_of="db")
        node = schedule_reservation(scheduler.engine, cluster, pending).node
        cluster.set_reservation(name, replica(name, "Available", nodeName=node))
    assert sorted(each.node for each in cluster.reservations.values()) == sorted(nodes * 2)
