"""Storage placement with the real kube-scheduler and API server. The tests write Longhorn's resources."""

import json

import pytest

from cachelet.kube.api import path_of
from tests.storage import objects
from tests.storage.gateway import TOKEN, Gateway, make_certificate
from tests.storage.objects import STORK, claim, mounts, stork
from tests.support.cluster import HOME, pod_manifest
from tests.support.scheduler import Extender, Fleet, asking, call
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = pytest.mark.isolated

NODES = ("n1", "n2", "n3", "n4")
UP = "cachelet_scheduler_storage_source_up"


@pytest.fixture(scope="module")
def gateway(fleet):
    (HOME / "gateway").mkdir()
    with Gateway(make_certificate(HOME / "gateway")) as made:
        for node in NODES:
            made.set_node(node)
        yield made


@pytest.fixture(scope="module")
def fleet():
    """n3 and n4 have cache to give, and n2 shares a zone with n3."""
    with Fleet() as made:
        for node, zone in zip(NODES, "abbc", strict=True):
            made.add_node(node, "skx" if node in ("n3", "n4") else "", labels={"topology.kubernetes.io/zone": zone})
        yield made


@pytest.fixture(scope="module")
def extender(fleet, gateway):
    """It starts before Longhorn is installed."""
    (HOME / "token").write_text(f"{TOKEN}\n")
    files = {"tokenFile": f"{HOME}/token", "caFile": f"{HOME}/gateway/tls.crt"}
    plugin = {"type": "storage", "parameters": {"portworx": {"url": gateway.url, "refreshSeconds": 0.2, **files}}}
    with Extender(f"plugins: [{json.dumps(plugin)}]") as made:
        yield made


@pytest.fixture(scope="module")
def longhorn(fleet, extender):
    fleet.cluster.apply({"apiVersion": "v1", "kind": "List", "items": objects.longhorn_crds()})
    fleet.cluster.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=60s")
    fleet.api.create(path_of("v1", "namespaces"), {"metadata": {"name": "longhorn-system"}})
    create(fleet, *map(objects.longhorn_node, NODES), objects.volume("first", objects.LONGHORN))
    wait_until_equal(lambda: extender.metric(UP, source="longhorn"), 1)


def create(fleet, *manifests):
    for manifest in manifests:
        fleet.api.create(objects.collection_of(manifest, manifest["metadata"].get("namespace", "")), manifest)


def provision(fleet, name, mode, replicas, class_name="", server=""):
    create(fleet, objects.longhorn_volume(name, mode), *(objects.replica(name, node) for node in replicas))
    create(fleet, *[objects.share_manager(name, server)] * bool(server))
    create(fleet, objects.volume(name, objects.LONGHORN, class_name), claim(name, class_name))


def add_volume(fleet, name, *details, **more):
    """Each watch is in order, so the extender knows this volume once it knows all of a later one."""
    provision(fleet, name, *details, **more)
    later = f"after-{name}"
    create(fleet, objects.storage_class(later, preferRemoteNodeOnly="true"))
    provision(fleet, later, "rwx", ["n1"], later, server="n2")
    pod = pod_manifest(later, volumes=mounts(later))
    pod["metadata"] |= {"namespace": "default", "uid": later}
    request = {"Pod": pod, "NodeNames": NODES}
    wait_until_equal(lambda: json.loads(call("/filter", request)[1]).get("NodeNames"), ["n3", "n4"])


def nodes_of_pods(fleet, name, annotations=None):
    """Several pods with the one claim, so that chance and kube-scheduler's own spreading would show."""
    pods = [f"{name}-{index}" for index in range(6)]
    for pod in pods:
        fleet.add_pod(pod, annotations, volumes=mounts(name))
    return set(map(fleet.node_of, pods))


def await_event(fleet, pod, words):
    for component in ("cachelet-scheduler", "default-scheduler"):
        wait_for(
            f"{component}'s event",
            lambda component=component: any(words in message for _, message in fleet.events(pod, component)),
        )


def test_annotations_place_pods_and_a_longhorn_that_is_absent_is_quiet(fleet, extender):
    create(fleet, objects.annotated("plain", "n2"), claim("plain"))
    assert nodes_of_pods(fleet, "plain") == {"n2"}
    assert extender.metric(UP, source="annotations") == 1
    assert " warning " not in extender.log.read_text()


def test_pods_land_beside_an_ordinary_volume(fleet, longhorn):
    add_volume(fleet, "db", "rwo", ["n1"])
    assert nodes_of_pods(fleet, "db") == {"n1"}


def test_pods_land_away_from_a_shared_volumes_replicas_and_its_share_manager(fleet, longhorn):
    add_volume(fleet, "nfs", "rwx", ["n1", "n3"], server="n4")
    assert nodes_of_pods(fleet, "nfs") == {"n2"}


def test_a_strict_pod_waits_until_a_node_is_added(fleet, longhorn):
    create(fleet, objects.storage_class("remote", preferRemoteNodeOnly="true"))
    add_volume(fleet, "strict", "rwx", NODES, "remote")
    fleet.add_pod("strict", volumes=mounts("strict"))
    await_event(fleet, "strict", f"{STORK}preferRemoteNodeOnly: the node holds a replica of claim strict")
    fleet.add_node("n5")
    await_event(fleet, "strict", "longhorn does not run on the node")
    assert fleet.placements()["strict"] == ""
    create(fleet, objects.longhorn_node("n5"))  # which kube-scheduler does not see
    assert fleet.node_of("strict") == "n5"
    fleet.remove_node("n5")


def test_a_pod_with_a_volume_and_a_cache_request_gets_both(fleet, longhorn):
    add_volume(fleet, "both", "rwo", ["n1", "n4"])
    assert nodes_of_pods(fleet, "both", asking(cache="25%")) == {"n4"}
    wait_until_equal(lambda: list(fleet.groups("n4")), ["cachelet-shared-1"])
    add_volume(fleet, "near", "rwo", ["n2"])
    assert nodes_of_pods(fleet, "near", asking(cache="50%")) == {"n3"}
    add_volume(fleet, "away", "rwx", ["n4"])
    assert nodes_of_pods(fleet, "away", asking(cache="25%")) == {"n3"}  # though n4 has a group to share


def test_a_pod_waits_for_a_restore_and_for_a_node_that_its_storage_has_closed(fleet, longhorn):
    def annotate(path, key, value):
        fleet.api.patch(path, {"metadata": {"annotations": {key: value}}})

    restoring = (path_of("v1", "persistentvolumeclaims", "restored", "default"), f"{STORK}restore-in-progress")
    closed = (path_of("v1", "nodes", "n2"), "operator.libopenstorage.org/unschedulable")
    annotate(*closed, "true")
    create(fleet, objects.longhorn_volume("restored", state="detached"), objects.volume("restored", objects.LONGHORN))
    create(fleet, claim("restored", **{"restore-in-progress": "true"}))
    on_n2 = {"kubernetes.io/hostname": "n2"}
    fleet.add_pod("restored", stork(preferLocalNodeOnly="true"), volumes=mounts("restored"), nodeSelector=on_n2)
    await_event(fleet, "restored", "claim restored is being restored")
    annotate(*restoring, None)
    await_event(fleet, "restored", f"the node is annotated {closed[1]}")
    annotate(*closed, None)
    assert fleet.node_of("restored") == "n2"  # It has no replica yet.


def test_a_portworx_outage_holds_only_the_strict_pod_and_ends_by_itself(fleet, extender, gateway):
    gateway.set_volume("px", ["n3"])
    create(fleet, objects.volume("px", objects.PORTWORX), claim("px"))
    assert nodes_of_pods(fleet, "px") == {"n3"}
    gateway.token = "rotated"
    wait_until_equal(lambda: extender.metric(UP, source="portworx"), 0)
    wait_for("a failed poll of the nodes", lambda: gateway.requests[-2:] == ["/v1/nodes/filters"] * 2)
    fleet.add_pod("px-strict", stork(preferLocalNodeOnly="true"), volumes=mounts("px"))
    fleet.add_pod("px-easy", volumes=mounts("px"))
    assert fleet.node_of("px-easy")
    await_event(fleet, "px-strict", f"{STORK}preferLocalNodeOnly: the replicas of claim px cannot be looked up")
    assert "the storage source portworx is failing" in extender.log.read_text()
    (HOME / "token").write_text("rotated")
    assert fleet.node_of("px-strict") == "n3"


def test_a_longhorn_that_is_uninstalled_is_off_again(fleet, longhorn):
    assert f'{UP}{{source="longhorn"}}' in call("/metrics")[1]
    fleet.cluster.kubectl("delete", "crd", *(crd["metadata"]["name"] for crd in objects.longhorn_crds()))
    wait_for("it to be off", lambda: f'{UP}{{source="longhorn"}}' not in call("/metrics")[1])
