"""CacheThrottle under the real API server, kubelet and containerd, with the chart's rights, on the simulator."""

import json
import time

import pytest

from cachelet.kube.api import Api, ApiError, format_time
from tests.kube.relay import Relay
from tests.lab.placement import NO_SWEEP
from tests.network.links import shaping, show
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.cluster import GATE, HOME, KUBECONFIG, NODE, Cluster, pod_manifest, write_kubeconfig
from tests.support.containerd import NRI_SOCKET
from tests.support.helm import render
from tests.support.throttles import THROTTLES, throttle_manifest
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = [pytest.mark.isolated, pytest.mark.usefixtures("simulated_skx")]

ON_CALL = "system:serviceaccount:default:on-call"
REINDEX = {"matchLabels": {"app": "reindex"}}
UNLIMITED = {(0x7FF, 100)}


@pytest.fixture(scope="module")
def cluster(_containerd):
    with Cluster() as cluster:
        cluster.install_crds()
        cluster.start_kubelet()
        rights = ("ServiceAccount", "Cluster", "Validating")
        items = [each for (kind, _), each in render("--namespace=default").items() if kind.startswith(rights)]
        cluster.apply({"apiVersion": "v1", "kind": "List", "items": items})
        cluster.kubectl("create", "serviceaccount", "on-call")
        cluster.kubectl("create", "clusterrolebinding", "on-call", "--clusterrole=cachelet-throttle", "--user", ON_CALL)
        # A token names a node only if it is bound to a pod there. This pod's image is never found, so it never runs.
        holder = pod_manifest("agent", nodeName=NODE, serviceAccountName="cachelet")
        holder["spec"]["containers"][0] |= {"image": "absent", "imagePullPolicy": "Never"}
        cluster.apply(holder)
        yield cluster


def agents_token(cluster):
    bound = ("--bound-object-kind=Pod", "--bound-object-name=agent")
    return {"token": cluster.kubectl("create", "token", "cachelet", *bound).strip()}


@pytest.fixture(scope="module")
def on_call(cluster):
    return Api(write_kubeconfig(HOME / "on-call", {"token": cluster.kubectl("create", "token", "on-call").strip()}))


@pytest.fixture
def relay():
    with Relay(443) as relay:
        yield relay


@pytest.fixture
def agent(cluster, relay, tmp_path):
    flags = ("--kubeconfig", write_kubeconfig(HOME / "agent", agents_token(cluster), relay.port), "--node-name", NODE)
    with Agent(tmp_path, *NO_SWEEP, *flags, config="", nri_socket=NRI_SOCKET) as agent:
        yield agent
    cluster.kubectl("delete", "cachethrottles", "--all")
    cluster.kubectl("delete", "pods", "--field-selector=metadata.name!=agent")


def start(cluster, name, annotations=None, **spec):
    """Returns a function that gives the L3 mask and the bandwidth of each group that has a thread of the pod."""
    manifest = pod_manifest(name, annotations, nodeName=NODE, **spec)
    manifest["metadata"]["labels"] = {"app": "reindex"}
    cluster.apply(manifest)
    wait_for(f"{name} to run", lambda: cluster.get("pod", name)["status"]["phase"] == "Running", 120)
    cgroup = f"/kubepods/besteffort/pod{cluster.get('pod', name)['metadata']['uid']}"

    def gets():
        try:
            threads = kernel.threads(cgroup)
            groups = [group for group in ("", *kernel.control_groups()) if threads & kernel.tasks(group)]
            return {(lines["L3"][0], lines["MB"][0]) for lines in map(kernel.schemata, groups) if lines}
        except OSError as error:  # A group went while it was being read.
            return error

    return gets


def test_it_binds_replacements_survives_a_tenants_edits_and_ends_when_deleted(cluster, on_call, agent):
    first = start(cluster, "first", {"cachelet.io/cache": "3ways"}, **GATE)
    wait_until_equal(lambda: cluster.verdict("first"), "True Applied")
    became_true = cluster.condition("first")["lastTransitionTime"]
    expires = format_time(time.time() + 1800)
    began = time.monotonic()
    on_call.create(THROTTLES, throttle_manifest("incident", selector=REINDEX, expires=expires, setBy=ON_CALL))
    wait_until_equal(first, {(0x7, 20)})
    print(f"in force after {time.monotonic() - began:.2f} s")
    wait_until_equal(lambda: cluster.verdict("first"), "True Throttled")
    assert cluster.condition("first")["lastTransitionTime"] == became_true
    assert (
        f"CacheThrottle incident (bandwidth: 20% until {expires}) is in force" in cluster.condition("first")["message"]
    )
    wait_for("the event", lambda: ("Normal", "Throttled") in cluster.events("first"))
    columns = ["incident", "default", '{"app":"reindex"}', '{"bandwidth":"20%"}', "Active", "30m", ON_CALL]
    wait_until_equal(lambda: cluster.kubectl("get", "cachethrottles", "--no-headers").split()[:-1], columns)

    cluster.kubectl("label", "pod", "first", "app-")
    cluster.kubectl("annotate", "pod", "first", "--overwrite", "cachelet.io/cache=4ways", "cachelet.io/bandwidth=100%")
    wait_until_equal(first, {(0xF, 20)})
    replacement = start(cluster, "replacement", {"cachelet.io/bandwidth.main": "90%"})
    assert replacement() == {(0x7FF, 20)}

    agent.reload("mode: Observe")
    wait_until_equal(lambda: (first(), cluster.verdict("first")), (UNLIMITED, "True Observed"))
    agent.reload("")
    wait_until_equal(first, {(0xF, 20)})

    on_call.patch(f"{THROTTLES}/incident", {"spec": {"ceiling": {"network": {"egress": "10M"}}}})
    wait_for(
        "the qdiscs", lambda: [shaping(link["ifname"]) for link in show("ip link show type veth")].count((0, 10)) > 1
    )

    on_call.delete(f"{THROTTLES}/incident")
    wait_until_equal(lambda: (first(), cluster.verdict("first")), ({(0xF, 100)}, "True Applied"))
    wait_for("no qdiscs", lambda: not any(any(shaping(link["ifname"])) for link in show("ip link show type veth")))


def test_restarts_lift_nothing_and_it_ends_on_time_with_the_api_server_away(cluster, on_call, agent, relay):
    edited = start(cluster, "edited", {"cachelet.io/cache": "2ways"})
    cluster.kubectl("annotate", "pod", "edited", "--overwrite", "cachelet.io/cache=3ways")
    cluster.kubectl("label", "pod", "edited", "noisy=yes")  # The runtime knows neither edit.
    wait_until_equal(edited, {(0x7, 100)})
    on_call.create(THROTTLES, throttle_manifest("short", selector={"matchLabels": {"noisy": "yes"}}))
    wait_until_equal(lambda: cluster.verdict("edited"), "True Throttled")
    cluster.kubectl("label", "pod", "edited", "noisy-")
    with kernel.recording_changes() as changes:
        agent.kill()
        agent.start()
        wait_until_equal(lambda: agent.status()["pods"].get("default/edited", {}).get("reason"), "Throttled")
    assert (changes, edited()) == (set(), {(0x7, 20)})

    ends = int(time.time()) + 12
    on_call.patch(f"{THROTTLES}/short", {"spec": {"expires": format_time(ends)}})
    wait_for("the file", lambda: format_time(ends) in (agent.socket.parent / "cachelet.throttles.json").read_text())
    relay.cut()
    agent.kill()
    agent.start()
    assert edited() == {(0x7, 20)} or time.time() >= ends
    wait_until_equal(edited, {(0x7, 100)})
    assert time.time() >= ends
    print(f"lifted {time.time() - ends:.2f} s after its end")

    relay.cut(refusing=False)
    wait_until_equal(lambda: cluster.get("cachethrottle", "short").get("status", {}).get("phase"), "Expired")
    on_call.patch(f"{THROTTLES}/short", {"spec": {"expires": format_time(time.time() - 3601)}})
    wait_until_equal(lambda: cluster.get("cachethrottle", "short"), None)


def test_nobody_signs_with_anothers_name_and_an_agent_cannot_end_one_early(cluster, on_call):
    admin, as_agent = Api(KUBECONFIG), Api(write_kubeconfig(HOME / "stolen", agents_token(cluster)))
    path, later = f"{THROTTLES}/signed", format_time(time.time() + 1800)
    with pytest.raises(ApiError, match=f"your own name, {ON_CALL}"):
        on_call.create(THROTTLES, throttle_manifest("signed", podName="web-0", setBy="admin"))
    on_call.create(THROTTLES, throttle_manifest("signed", podName="web-0", setBy=ON_CALL, expires=later))
    assert cluster.kubectl("get", "cachethrottle", "signed", "--no-headers").split()[2] == "web-0"
    with pytest.raises(ApiError, match="your own name, admin"):
        admin.patch(path, {"spec": {"podName": "db-0"}})
    admin.patch(path, {"metadata": {"labels": {"ticket": "7"}}})

    entry = {"manager": "x", "operation": "Update", "subresource": "status", "time": later, "fieldsType": "FieldsV1"}
    entry |= {"apiVersion": "cachelet.io/v1alpha1", "fieldsV1": {"f:status": {}}}
    as_agent.patch(f"{path}/status", {"metadata": {"managedFields": [entry]}, "status": {"phase": "Expired"}})
    with pytest.raises(ApiError, match="only a throttle that has expired"):
        as_agent.delete(path)
    with pytest.raises(ApiError, match="cannot patch"):
        as_agent.patch(path, {"spec": {"expires": None}})
    on_call.delete(path)


def test_an_agent_works_without_the_crd_and_notices_when_it_comes(cluster, agent):
    cluster.kubectl("delete", "crd", "cachethrottles.cachelet.io")
    agent.kill()
    agent.start()
    web = start(cluster, "web", {"cachelet.io/cache": "3ways"})
    wait_until_equal(lambda: cluster.verdict("web"), "True Applied")
    assert "throttle" not in json.dumps(agent.status()["problems"])
    cluster.install_crds()
    cluster.apply(throttle_manifest("late", podName="web"))
    wait_until_equal(web, {(0x7, 20)}, 90)
