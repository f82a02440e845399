import socket
from types import SimpleNamespace

import pytest

from cachelet.scheduler import lease

OURS = f"{socket.gethostname()}_1234"


@pytest.fixture
def follower(monkeypatch):
    seen = SimpleNamespace(now=0.0, calls=[])
    monkeypatch.setattr(lease, "time", SimpleNamespace(monotonic=lambda: seen.now))
    seen.lease = lease.Lease(None, "ns", "name", lambda: seen.calls.append("won"), seen.calls.append)
    return seen


def record(holder, renewed):
    return lease._read({"spec": {"holderIdentity": holder, "renewTime": renewed, "leaseDurationSeconds": 15}})


def test_it_acts_only_while_it_sees_the_lease_being_renewed(follower):
    follower.lease.listed([record(OURS, "long ago")])
    assert (follower.lease.held, follower.calls) == (False, [])
    follower.lease.changed(record(OURS, "now"))
    assert (follower.lease.held, follower.calls) == (True, ["won"])
    follower.now = 11
    assert not follower.lease.held
    follower.lease.changed(record(OURS + "5", "after kube-scheduler restarted"))
    assert (follower.lease.held, follower.calls) == (True, ["won"])


def test_it_gives_up_for_good_once_another_host_has_led(follower):
    follower.lease.changed(record("other_1", "first"))
    follower.lease.changed(record(OURS, "second"))
    follower.lease.changed(record("other_1", "third"))
    assert (follower.lease.held, follower.calls) == (False, ["won", "other_1"])
