import pytest

from cachelet.scheduler.storage import longhorn
from tests.storage import objects
from tests.storage.objects import STORK, THEN, claim, longhorn_node, longhorn_volume, replica, share_manager
from tests.support.waiting import wait_for, wait_until_equal

ALL = ["n1", "n2", "n3"]
PLURALS = ["volumes", "replicas", "nodes", "sharemanagers"]
VOLUME = objects.volume("data", objects.LONGHORN)


@pytest.fixture
def harness(harness):
    harness.add_nodes(*ALL)
    harness.api.put(*map(longhorn_node, ALL), claim("data"), longhorn_volume("data"), replica("data", "n1"))
    return harness


@pytest.fixture
def running(harness):
    harness.api.longhorn = PLURALS
    harness.api.put(VOLUME)
    harness.start()
    wait_until_equal(lambda: harness.up("longhorn"), 1)
    return harness


def local(harness):
    return harness.kept("data", preferLocalNodeOnly="true")


def test_only_active_healthy_replicas_count(running):
    for flaw in ({"active": False}, {"healthyAt": ""}, {"failedAt": THEN}, {"volumeName": "vol-other"}):
        running.api.put(replica("data", "n2"))
        assert local(running) == ["n1", "n2"]
        running.api.put(replica("data", "n2", **flaw))
        assert local(running) == ["n1"]
    running.api.put(replica("data", "n3"))
    running.api.delete(replica("data", "n1"))
    assert local(running) == ["n3"]


def test_a_volume_that_was_never_attached_is_where_its_replicas_are_placed(running):
    running.api.put(longhorn_volume("data", state="detached"), replica("data", "n1", healthyAt=""))
    assert local(running) == ["n1"]
    running.api.put(replica("data", "n2"))
    assert local(running) == ["n2"]


def test_a_volume_whose_replicas_all_failed_lets_its_pod_in_to_be_salvaged(running):
    running.api.put(longhorn_volume("data", state="detached"), replica("data", "n1", failedAt=THEN))
    assert running.points("data") == dict.fromkeys(ALL, 5)


def test_rwx_is_shared_unless_migratable_and_its_share_manager_is_avoided(running):
    running.api.put(longhorn_volume("data", "rwx"), share_manager("data", "n2"))
    assert running.points("data") == {"n1": 5, "n2": 5, "n3": 100}
    running.api.put(claim("data", preferRemoteNodeOnly="true"))
    assert running.kept("data") == ["n3"]
    running.api.put(longhorn_volume("data", "rwx", migratable=True))
    assert running.points("data") == {"n1": 100, "n2": 5, "n3": 5}


@pytest.mark.parametrize("state", ["stopped", "starting", "stopping", "error"])
def test_a_share_manager_that_is_not_running_serves_nothing(running, state):
    running.api.put(longhorn_volume("data", "rwx"), replica("data", "n2"), claim("data", preferRemoteNodeOnly="true"))
    running.api.put(share_manager("data", "n3", state))
    assert running.kept("data") == ["n3"]


def test_local_only_drops_no_node_for_a_volume_without_a_placed_replica(running):
    running.api.put(longhorn_volume("data", state="detached"), replica("data", "n1", healthyAt="", nodeID=""))
    assert local(running) == ALL
    running.api.put(longhorn_volume("data", state="attaching"), replica("data", "n1", healthyAt=""))
    assert local(running) == ["n1"]
    running.api.put(longhorn_volume("data"))
    running.api.delete(replica("data", "n1"))  # An erasure-coded volume has none.
    assert local(running) == ALL


def test_local_only_goes_to_a_replica_that_can_be_salvaged_once_all_have_failed(running):
    running.api.put(replica("data", "n1", failedAt=THEN), replica("data", "n2", healthyAt="", failedAt=THEN))
    assert local(running) == ["n1"]


def test_an_unbound_claim_needs_longhorn_on_the_node(running):
    running.add_nodes("n4")
    running.api.put(longhorn_node("n3", ready=False), claim("new", "late", bound=False))
    running.api.put(objects.storage_class("late", "WaitForFirstConsumer"))
    assert running.kept("new") == [*ALL, "n4"]
    running.api.put(objects.storage_class("late", "WaitForFirstConsumer", objects.LONGHORN))
    assert running.kept("new", preferLocalNodeOnly="true") == ["n1", "n2"]
    before = running.reconsidered
    running.api.put(longhorn_node("n4"))
    assert (running.reconsidered - before, running.kept("new")) == (1, ["n1", "n2", "n4"])


def test_an_unbound_claim_drops_no_node_while_longhorn_is_not_in_the_given_namespace(harness):
    harness.api.longhorn = PLURALS
    late = objects.storage_class("late", "WaitForFirstConsumer", objects.LONGHORN)
    harness.api.put(claim("new", "late", bound=False), late)
    harness.start(longhorn={"namespace": "storage"})
    wait_until_equal(lambda: harness.up("longhorn"), 1)
    assert harness.kept("new") == ALL


def test_the_states_of_nodes(running):
    running.add_nodes("n4", "n5")
    running.api.put(
        longhorn_node("n1", disks=(False, True)), longhorn_node("n2", disks=(False,)), replica("data", "n2")
    )
    running.api.put(longhorn_node("n3", ready=False), longhorn_node("n4") | {"status": None})
    assert running.points("data") == {"n1": 100, "n2": 25}
    offline = "longhorn reports the node as offline"
    dropped = {"n3": offline, "n4": offline, "n5": "longhorn does not run on the node"}
    assert running.filter(running.cycle("data"))[1] == dropped
    running.api.put(longhorn_node("n1", disks=()))
    assert running.reasons("data") == {"no replica of claim data is on a node whose storage is online"}


def test_volumes_of_two_sources_count_together(running):
    running.api.put(claim("nfs"), objects.annotated("nfs", "n2", "true"), longhorn_node("n3", ready=False))
    assert running.points("data", "nfs", most=200) == {"n1": 200, "n2": 5}


def test_a_heartbeat_requeues_no_pod_and_a_new_replica_does(running):
    assert local(running) == ["n1"]
    running.api.put(longhorn_node("n2") | {"spec": {"tags": ["ssd"]}}, replica("other", "n2"))
    assert running.reconsidered == 0
    running.api.put(replica("data", "n2"))
    assert running.reconsidered == 1


def test_a_volume_that_longhorn_does_not_have_is_a_failed_look_up(running):
    running.api.delete(longhorn_volume("data"))
    assert (running.kept("data"), local(running), running.up("longhorn")) == (ALL, [], 1)


def test_it_is_quietly_off_until_its_first_volume_appears(harness, caplog):
    harness.start()
    wait_for("discovery", lambda: "/apis/longhorn.io/v1beta2" in harness.api.asked)
    assert harness.up("longhorn") is None
    assert not [path for path in harness.api.asked if "v1beta2/" in path]
    harness.api.longhorn = PLURALS
    harness.api.put(VOLUME)
    wait_until_equal(lambda: local(harness), ["n1"], seconds=20)  # less than the pause between two discovery requests
    assert caplog.messages == []


def test_an_install_and_a_removal_are_noticed_without_a_new_volume(harness, monkeypatch):
    monkeypatch.setattr(longhorn, "_DISCOVERY_INTERVAL", 0.02)
    harness.api.put(VOLUME)
    harness.start()
    wait_until_equal(lambda: local(harness), ALL)
    harness.api.longhorn = PLURALS[:3]
    wait_until_equal(lambda: local(harness), ["n1"])
    harness.api.longhorn = []
    wait_until_equal(lambda: (local(harness), harness.up("longhorn")), (ALL, None))


@pytest.mark.parametrize("refused", ["replicas", "longhorn.io"])
def test_a_failure_shows_and_holds_only_strict_volumes(harness, caplog, monkeypatch, refused):
    monkeypatch.setattr(longhorn, "_DISCOVERY_INTERVAL", 0.02)
    harness.api.longhorn, harness.api.refusals = PLURALS, {refused: 403}
    harness.api.put(VOLUME)
    harness.start()
    wait_until_equal(lambda: harness.up("longhorn"), 0)
    wait_for("a warning", lambda: "the storage source longhorn is failing" in caplog.text)
    assert harness.points("data") == dict.fromkeys(ALL, 5)
    assert harness.reasons("data", preferLocalNodeOnly="true") == {
        f"{STORK}preferLocalNodeOnly: the replicas of claim data cannot be looked up (source longhorn)"
    }
    harness.api.refusals = {}
    wait_for("the pod to be reconsidered", lambda: harness.reconsidered)
    wait_until_equal(lambda: local(harness), ["n1"])


def test_claims_that_cannot_be_read_do_not_stop_scheduling(harness):
    harness.api.refusals = {"persistentvolumeclaims": 403}
    harness.start()
    assert (harness.up("kubernetes"), harness.kept("data"), local(harness)) == (0, ALL, [])


def test_only_the_given_namespace_is_watched(harness):
    harness.api.longhorn = PLURALS
    harness.start(longhorn={"namespace": "storage"})
    wait_until_equal(lambda: harness.api.watching("/apis/longhorn.io/v1beta2/namespaces/storage/"), 4)
