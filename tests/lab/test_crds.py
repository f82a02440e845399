"""What the real API server accepts, fills in and refuses under the generated CRDs."""

import pytest

from cachelet.api.document import to_json
from cachelet.api.hardware import HardwareInfo
from cachelet.api.node import Availability, ExclusiveWayCounts
from cachelet.api.resctrlnode import AgentInfo, ResctrlNodeStatus
from cachelet.kube.api import Api, ApiError, Patch
from cachelet.kube.resctrlnode import read_node
from cachelet.kube.reservations import read_reservation
from tests.support.cluster import KUBECONFIG, Cluster

pytestmark = pytest.mark.isolated

RESERVATIONS = "/apis/cachelet.io/v1alpha1/cachereservations"
NODES = "/apis/cachelet.io/v1alpha1/resctrlnodes"
THROTTLES = "/apis/cachelet.io/v1alpha1/cachethrottles"
THROTTLE = {"namespace": "jobs", "podName": "reindex-0", "ceiling": {"bandwidth": "20%"}}
SPEC = {"template": {}, "owners": [{"object": {"name": "db-0"}}]}


@pytest.fixture(scope="module")
def api():
    with Cluster() as cluster:
        cluster.kill("kube-scheduler")
        cluster.install_crds()
        yield Api(KUBECONFIG)


def manifest(kind, **parts):
    return {"apiVersion": "cachelet.io/v1alpha1", "kind": kind, "metadata": {"generateName": "test-"}, **parts}


def test_a_reservation_gets_its_defaults_and_keeps_the_rest_of_its_template(api):
    template = {"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "db"}]}}
    made = api.create(RESERVATIONS, manifest("CacheReservation", spec=SPEC | {"template": template}))
    assert made["spec"] == SPEC | {
        "template": template,
        "ttl": "24h",
        "allocateOnce": True,
        "allocatePolicy": "Aligned",
    }
    reservation = read_reservation(made)
    assert (reservation.phase, reservation.expires - reservation.created) == ("Pending", 86400)


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        ({"template": {}}, "spec.owners: Required"),
        (SPEC | {"owners": []}, "at least 1 items"),
        (SPEC | {"ttl": "1d"}, "such as 90m"),
        (SPEC | {"expires": "tomorrow"}, "spec.expires"),
        (SPEC | {"allocatePolicy": "Loose"}, "Unsupported value"),
        (SPEC | {"owners": [{"labelSelector": {"matchExpressions": [{"key": "a"}]}}]}, "operator: Required"),
    ],
)
def test_a_wrong_reservation_is_refused(api, spec, says):
    with pytest.raises(ApiError, match=says):
        api.create(RESERVATIONS, manifest("CacheReservation", spec=spec))


def test_a_node_without_bandwidth_control_is_stored_without_the_null(api):
    status = ResctrlNodeStatus(
        agent=AgentInfo("1", "Running", "2027-01-01T00:00:00Z", 60),
        placement="Late",
        resctrl=Availability(False, "not mounted"),
        config="{}",
        exclusive_ways=ExclusiveWayCounts(),
        hardware=HardwareInfo(),
        groups=(),
    )
    sent = to_json(status)
    assert sent["hardware"]["bandwidth"] is None
    path = f"{NODES}/{api.create(NODES, manifest('ResctrlNode'))['metadata']['name']}"
    api.request("PATCH", f"{path}/status", [{"op": "add", "path": "/status", "value": sent}], content_type=Patch.JSON)
    stored = api.get(path)
    assert "bandwidth" not in stored["status"]["hardware"]
    assert read_node(stored).policy.unavailable == "not mounted"


@pytest.mark.parametrize(
    "ceiling",
    [
        {"bandwidth": "4GB/s", "cache": "8Mi", "l2": "0x3c", "code": "20-80%", "data": "1way"},
        {"bandwidth": {"all": "50%", "1": "0.5%"}},
        {"network": {"egress": "100M"}},
    ],
)
def test_a_throttle_takes_any_allocation(api, ceiling):
    spec = THROTTLE | {"ceiling": ceiling}
    assert api.create(THROTTLES, manifest("CacheThrottle", spec=spec))["spec"] == spec


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"namespace": None}, "spec.namespace: Required"),
        ({"podName": None}, "either selector or podName"),
        ({"selector": {}}, "either selector or podName"),
        ({"podName": None, "selector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}, "at least one value"),
        ({"podName": None, "selector": {"matchLabels": {f"k{n}": "v" for n in range(33)}}}, "at most 32"),
        ({"expires": "30m"}, "spec.expires"),
        ({"ceiling": {}}, "at least 1 properties"),
        ({"ceiling": {"bandwith": "20%"}}, "at least 1 properties"),
        ({"ceiling": {"network": {"egress": "0"}}}, "spec.ceiling.network.egress"),
        *(
            ({"ceiling": {"bandwidth": wrong}}, "spec.ceiling.bandwidth")
            for wrong in (20, True, ["20%"], "20", "0%", "101%", "4Gb/s", "3ways", {}, {"0": "fast"}, {"0": 20})
        ),
        *(({"ceiling": {"cache": wrong}}, "spec.ceiling.cache") for wrong in ("0x0", "0ways", "4GB/s", "")),
    ],
)
def test_a_wrong_throttle_is_refused(api, change, says):
    with pytest.raises(ApiError, match=says):
        api.create(THROTTLES, manifest("CacheThrottle", spec=THROTTLE | change))
