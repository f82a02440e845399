"""One namespace's edits cost no other pod its limits, on the real API server and containerd."""

import pytest

from cachelet.kube.api import Api
from tests.support import tenant
from tests.support.agent import Agent
from tests.support.cluster import KUBECONFIG, NODE, Cluster
from tests.support.containerd import NRI_SOCKET
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = [pytest.mark.isolated, pytest.mark.usefixtures("simulated_skx")]


@pytest.fixture(scope="module")
def api():
    with Cluster() as cluster:
        tenant.prepare(cluster)
        yield Api(KUBECONFIG)


@pytest.fixture
def agent(api, containerd, tmp_path):
    flags = ("--kubeconfig", KUBECONFIG, "--node-name", NODE)
    with Agent(tmp_path, *flags, config=tenant.CONFIG, nri_socket=NRI_SOCKET) as agent:
        yield agent


def test_others_are_confined_and_refused_during_a_flood_whose_last_edits_still_apply(api, agent, containerd):
    def granted():
        return [agent.status()["pods"][f"{tenant.NAMESPACE}/{name}"]["granted"] for name in pods]

    pods = tenant.create_pods(api, "edited", 8)
    for annotations in (tenant.aliases, tenant.costliest_valid):
        with tenant.flood(api, pods, annotations) as edits:
            wait_for("the flood", lambda edits=edits: len(edits) > 40)
            assert tenant.starts_confined(containerd)
            assert tenant.forbidden_is_refused(containerd)
    for name in pods:
        tenant.edit(api, name, {tenant.CACHE: "3ways"})
    wait_until_equal(granted, ["L3=7 MB=100"] * len(pods))


def test_a_pod_with_too_many_keys_is_told_the_limit(api, agent):
    def condition():
        found = api.get(f"/api/v1/namespaces/{tenant.NAMESPACE}/pods/{name}")["status"].get("conditions", ())
        return next((each for each in found if each["type"] == "cachelet.io/Applied"), None)

    [name] = tenant.create_pods(api, "keys", 1, tenant.many_keys(0))
    found = wait_for("its condition", condition)
    assert (found["status"], found["reason"]) == ("False", "InvalidAnnotation")
    assert "limit of 320 annotations and labels" in found["message"]
