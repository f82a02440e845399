"""Against a stand-in only."""

import threading
from pathlib import Path

import pytest

from cachelet.scheduler.storage import openstorage
from cachelet.scheduler.storage.openstorage import Endpoint, OpenStorage, RequestError
from tests.storage import objects
from tests.storage.gateway import TOKEN, Gateway, make_certificate
from tests.storage.objects import STORK, claim, stork
from tests.support.waiting import wait_for, wait_until_equal

ALL = ["n1", "n2", "n3"]
AWAY, BESIDE = {"n1": 5, "n2": 100, "n3": 100}, {"n1": 100, "n2": 5, "n3": 5}


@pytest.fixture
def harness(harness, gateway):
    harness.add_nodes(*ALL)
    for node in ALL:
        gateway.set_node(node)
    gateway.set_volume("data", ["n1"])
    harness.api.put(claim("data"), objects.volume("data", objects.PORTWORX))
    return harness


@pytest.fixture
def running(harness, portworx):
    harness.start(portworx=portworx)
    harness.await_lookup("data")
    return harness


def answer(status, body=b"{}", **headers):
    return lambda handler: handler.reply(status, body, **headers)


def test_it_is_off_without_parameters(harness):
    harness.start()
    assert (harness.kept("data", preferLocalNodeOnly="true"), harness.up("portworx")) == (ALL, None)


def test_requests_are_answered_from_the_cache(harness, gateway, portworx):
    harness.start(portworx=portworx | {"refreshSeconds": "3600"})
    harness.await_lookup("data")
    assert [harness.points("data") for _ in range(20)] == [BESIDE] * 20
    assert gateway.requests == ["/v1/nodes/filters", "/v1/volumes/inspect/vol-data"]


def test_a_pod_waits_for_the_first_look_up_of_a_new_volume(harness, gateway, portworx):
    release = threading.Event()
    reply = {"volume": gateway.volumes["vol-data"]}
    gateway.faults["inspect"] = lambda handler: release.wait() and handler.reply(200, reply)
    harness.start(portworx=portworx)
    wait_for("the inspection", lambda: "/v1/volumes/inspect/vol-data" in gateway.requests)
    assert harness.reasons("data") == {"the replicas of claim data are being looked up (source portworx)"}
    release.set()
    wait_for("the pod to be reconsidered", lambda: harness.reconsidered)
    assert harness.points("data") == BESIDE


def test_a_poll_requeues_pods_only_after_a_change(running, gateway):
    assert running.kept("data", preferLocalNodeOnly="true") == ["n1"]
    polls = len(gateway.requests)
    wait_for("more polls", lambda: len(gateway.requests) > polls + 4)
    running.kept("data", preferLocalNodeOnly="true")
    before = running.reconsidered
    wait_for("more polls", lambda: len(gateway.requests) > polls + 10)
    assert running.reconsidered == before
    gateway.set_volume("data", ["n2"])
    wait_for("the pod to be reconsidered", lambda: running.reconsidered > before)
    assert running.kept("data", preferLocalNodeOnly="true") == ["n2"]


def test_a_volume_is_shared_only_with_a_service(running, gateway):
    gateway.set_volume("data", ["n1"], shared=True)
    wait_until_equal(lambda: running.points("data"), AWAY)
    gateway.set_volume("data", ["n1"], sharedv4=True)
    wait_until_equal(lambda: running.points("data"), BESIDE)


def test_keys_in_the_volumes_labels_count_below_the_claims(running, gateway):
    gateway.set_volume("data", ["n1"], shared=True, volume_labels=stork(preferRemoteNodeOnly="true"))
    wait_until_equal(lambda: running.kept("data"), ["n2", "n3"])
    gateway.volumes["vol-data"]["locator"] = {"volume_labels": stork(preferRemoteNode="false")}
    wait_until_equal(lambda: running.points("data"), BESIDE)
    running.api.put(claim("data", preferRemoteNode="true"))
    wait_until_equal(lambda: running.kept("data"), ["n2", "n3"])


def test_the_states_of_nodes(running, gateway):
    gateway.set_volume("data", ["n1", "n2"])
    gateway.set_node("n2", "STATUS_POOLMAINTENANCE")
    gateway.set_node("n3", "STATUS_MAINTENANCE")
    gateway.nodes["old"] = {"id": "id-old", "scheduler_node_name": "n1", "status": "STATUS_OFFLINE"}
    wait_until_equal(lambda: running.points("data"), {"n1": 100, "n2": 25})
    gateway.set_volume("data", ["removed"])
    wait_until_equal(lambda: running.kept("data"), [])


def test_a_volume_of_the_in_tree_driver_is_found_and_a_deleted_one_is_dropped(running, gateway):
    gateway.set_volume("old", ["n3"])
    old = objects.volume("old") | {"spec": {"portworxVolume": {"volumeID": "vol-old"}}}
    running.api.put(claim("old"), old)
    wait_until_equal(lambda: running.kept("old", preferLocalNodeOnly="true"), ["n3"])
    running.api.delete(old)
    wait_for("its polls to end", lambda: not any("vol-old" in path for path in gateway.requests[-12:]))


@pytest.mark.parametrize("broken", ["nodes", "inspect"])
def test_an_outage_shows_once_and_holds_only_strict_volumes(running, gateway, caplog, broken):
    gateway.set_volume("nfs", ["n1"], shared=True, volume_labels=stork(preferRemoteNodeOnly="true"))
    running.api.put(claim("nfs"), objects.volume("nfs", objects.PORTWORX), claim("data", preferRemoteNodeOnly="true"))
    wait_until_equal(lambda: running.kept("nfs"), ["n2", "n3"])
    gateway.faults[broken] = answer(503)
    closed = f"{STORK}preferRemoteNodeOnly: the replicas of claim nfs cannot be looked up (source portworx)"
    wait_until_equal(lambda: (running.reasons("nfs"), running.points("data")), ({closed}, dict.fromkeys(ALL, 5)))
    polls = len(gateway.requests)
    wait_for("more polls", lambda: len(gateway.requests) > polls + 4)
    assert (running.up("portworx"), running.kept("data", preferLocalNodeOnly="true")) == (0, [])
    (warning,) = caplog.messages
    assert warning.endswith(f"{gateway.url} answered with status 503")
    gateway.faults.clear()
    wait_until_equal(lambda: (running.up("portworx"), running.kept("nfs")), (1, ["n2", "n3"]))


def test_a_volume_that_portworx_does_not_have_is_no_outage(running, gateway):
    gateway.volumes.clear()
    wait_until_equal(lambda: running.kept("data", preferLocalNodeOnly="true"), [])
    assert (running.kept("data"), running.up("portworx")) == (ALL, 1)


def test_a_gateway_that_never_answers_holds_pods_for_one_timeout(harness, gateway, portworx, caplog):
    gateway.faults["/"] = lambda _: gateway.closing.wait()
    harness.start(portworx=portworx | {"timeoutSeconds": "0.05"})
    wait_until_equal(lambda: harness.kept("data"), ALL)
    wait_for("a warning", lambda: "timed out after 0.05 s" in caplog.text)


def test_a_rotated_token_is_used_and_never_logged(running, gateway, portworx, caplog):
    gateway.token = "second"
    wait_for("a warning", lambda: "status 401; check the token in `tokenFile`" in caplog.text)
    Path(portworx["tokenFile"]).unlink()
    wait_for("a warning", lambda: "token: No such file" in caplog.text)
    Path(portworx["tokenFile"]).write_text("second")
    wait_until_equal(lambda: running.up("portworx"), 1)
    assert TOKEN not in caplog.text


def test_the_token_goes_only_to_a_trusted_gateway_and_the_authority_may_be_rotated(gateway, portworx, tmp_path):
    gateway.set_node("n1")
    client = OpenStorage(Endpoint(gateway.url, Path(portworx["tokenFile"]), make_certificate(tmp_path), 60))
    with pytest.raises(RequestError, match=r"its certificate is not trusted .*check `caFile`"):
        client.nodes()
    assert gateway.requests == []
    (tmp_path / "tls.crt").write_text("# Zürich\n" + Path(portworx["caFile"]).read_text())
    assert list(client.nodes()) == ["id-n1"]


def drip(handler):
    handler.reply(200, b"", **{"Content-Length": 10**6})
    while not handler.server.closing.wait(0.01):
        handler.wfile.write(b" ")


@pytest.mark.parametrize(
    ("fault", "timeout", "problem"),
    [
        (answer(200, b"<html>"), 60, "is not the OpenStorage API's"),
        (answer(200, b"{}"), 60, "is not the OpenStorage API's"),
        (answer(200, b'{"nodes": [7]}'), 60, "is not the OpenStorage API's"),
        (answer(200, b"[" * 5000), 60, "is not the OpenStorage API's"),
        (answer(200, b" " * (2 << 20)), 60, "is over 1 MiB"),
        (answer(302, Location="/elsewhere"), 60, "status 302"),
        (lambda handler: setattr(handler, "close_connection", True), 60, "no answer from"),
        (drip, 0.1, "timed out"),
    ],
)
def test_a_bad_answer_is_one_error(monkeypatch, fault, timeout, problem):
    monkeypatch.setattr(openstorage, "_MAX_REPLY", 1 << 20)
    with Gateway(None) as plain:
        plain.faults["/"] = fault
        with pytest.raises(RequestError, match=problem):
            OpenStorage(Endpoint(plain.url, None, None, timeout)).nodes()
        assert "/elsewhere" not in plain.requests


@pytest.mark.parametrize("provisioner", [objects.PORTWORX, "kubernetes.io/portworx-volume"])
def test_an_unbound_claim_needs_portworx_on_the_node(running, provisioner):
    running.add_nodes("n4")
    running.api.put(
        claim("new", "late", bound=False), objects.storage_class("late", "WaitForFirstConsumer", provisioner)
    )
    assert running.filter(running.cycle("new")) == (ALL, {"n4": "portworx does not run on the node"})
