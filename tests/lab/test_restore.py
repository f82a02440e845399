"""The scheduler after a restore of etcd, which takes back what the scheduler itself wrote."""

import time

import pytest

from tests.lab.test_reservations import reserve, wait_for_phase
from tests.support.paths import LARGE_SKX
from tests.support.scheduler import OURS, Extender, Fleet

pytestmark = pytest.mark.isolated


def test_a_reservation_that_is_pending_again_is_placed_again():
    with Fleet() as fleet:
        fleet.add_node("tight", LARGE_SKX, "exclusive: {max: 4ways}", {"pool": "tight"})
        reserve(fleet, "next")
        fleet.cluster.back_up_etcd()
        with Extender():
            wait_for_phase(fleet, "next", "Available")
            lost = fleet.get(OURS, "cachereservations", "next")["status"]
            fleet.cluster.restore_etcd(lambda: time.sleep(5))  # A real outage spans several attempts to watch.
            assert wait_for_phase(fleet, "next", "Available")["nodeName"] == lost["nodeName"]
