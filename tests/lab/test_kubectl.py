"""An incident through the real kubectl, as a user who has only the chart's roles. resctrl is the mounted simulator."""

import json
import os
import shlex
import subprocess
import sysconfig
import urllib.error
import urllib.request
from pathlib import Path

import pytest
import yaml

from tests.lab.test_daemonset import SYSTEM, RunningPod, containers, installation, run
from tests.release import versions
from tests.release.daemons import is_ready, running
from tests.support.cluster import ADDRESS, HOME, KUBECONFIG, NODE, pod_manifest, write_kubeconfig
from tests.support.containerd import NRI_SOCKET
from tests.support.paths import KUBERNETES
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = [pytest.mark.isolated, pytest.mark.timeout(300)]

ROLES = {
    "oncall": ("clusterrole=cachelet-view", "role=cachelet-view", "clusterrole=cachelet-throttle"),
    "looker": ("clusterrole=cachelet-view", "role=cachelet-view"),
    "half": ("clusterrole=cachelet-view",),
    "nobody": (),
}
# Both are on one CPU, or the simulator might count them on different sockets.
IDLE, BUSY = containers("exec taskset 1 sleep 3600"), containers("exec taskset 1 sh -c 'while :; do :; done'")


@pytest.fixture(scope="module")
def cluster():
    with installation() as cluster:
        cluster.kubectl("create", "namespace", "jobs")
        for user, roles in ROLES.items():
            cluster.kubectl("create", "serviceaccount", user)
            write_kubeconfig(HOME / user, {"token": cluster.kubectl("create", "token", user).strip()})
            for number, role in enumerate(roles):
                kind, subject = f"{role.partition('=')[0]}binding", f"--serviceaccount=default:{user}"
                cluster.kubectl("create", kind, f"{user}-{number}", f"--{role}", subject, SYSTEM)
        run(cluster, "web", {"cachelet.io/cache": "50%"}, containers=IDLE)
        labels, spec = {"app": "reindex"}, pod_manifest("", containers=BUSY)["spec"]
        template = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}}
        metadata = {"name": "reindex", "namespace": "jobs"}
        cluster.apply({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": template})
        wait_for("the hog", lambda: hog(cluster))
        yield cluster


def hog(cluster):
    """The name of the deployment's one pod, and that pod, once it is placed."""
    pods = json.loads(cluster.kubectl("get", "pods", "-n", "jobs", "-o", "json"))["items"]
    if [pod["status"]["phase"] for pod in pods] != ["Running"]:
        return None
    pod = RunningPod(pods[0]["metadata"]["uid"])
    return pod.group() is not None and (pods[0]["metadata"]["name"], pod)


def shell(line, user="oncall", status=0):
    path = os.pathsep.join((str(KUBERNETES / "bin"), sysconfig.get_path("scripts"), os.environ["PATH"]))
    environment = os.environ | {"PATH": path, "KUBECONFIG": str(HOME / user), "KUBECACHEDIR": str(HOME / "cache")}
    done = subprocess.run(shlex.split(line), env=environment, capture_output=True, text=True)
    print(f"$ {line}\n{done.stdout}{done.stderr}")
    assert status in (done.returncode, None)
    return done


def rows(line, **options):
    return [row.split() for row in shell(line, **options).stdout.splitlines()]


def test_the_noisy_neighbour_is_found(cluster):
    name, _ = hog(cluster)
    assert rows("kubectl cachelet nodes --no-headers")[0][:3] == [NODE, "Ready", "6/7"]
    assert rows("kubectl cachelet nodes -l kubernetes.io/os=windows") == []
    top = shell("kubectl cachelet top -A")
    assert top.stdout.splitlines()[1].split()[:4] == ["jobs", name, NODE, "Unmanaged"]
    assert "only the metrics" not in top.stderr
    assert [row[0] for row in rows("kubectl cachelet top")] == ["NAME", "web"]
    assert [row[1] for row in rows("kubectl cachelet top -A -l app=reindex -o wide")] == ["NAME", name]
    explained = yaml.safe_load(shell("kubectl cachelet explain pod/web -o=yaml").stdout)
    assert (explained["node"], explained["values"][0]["asked"], explained["values"][0]["granted"]) == (
        NODE,
        "50%",
        "3f",
    )
    assert "50%, from " in shell("kubectl cachelet explain web").stdout
    neighbours = json.loads(shell("kubectl cachelet neighbours pod/web -o json").stdout)["neighbours"]
    assert neighbours[0]["pod"] == f"jobs/{name}"


def test_the_suggested_command_throttles_it_and_its_replacement_until_that_is_lifted(cluster):
    name, pod = hog(cluster)
    command = shell("kubectl cachelet neighbours pod/web").stdout.splitlines()[-1]
    foreseen = json.loads(shell(f"{command} --dry-run -o json").stdout)["pods"]
    assert (pod.gets(), cluster.kubectl("get", "cachethrottles", "-o", "name")) == ((0x7FF, 100), "")

    done = shell(command).stdout
    assert pod.gets() == (0x7FF, 20)
    for text in (done, foreseen[0]["message"]):
        assert "Granted L3=7ff MB=20." in text
    assert done.splitlines()[2].split()[:3] == [f"jobs/{name}", NODE, "Throttled"]
    assert "system:serviceaccount:default:oncall" in shell("kubectl get cachethrottles").stdout
    assert "20%" in rows("kubectl cachelet top -n jobs")[1]

    cluster.kubectl("delete", "pod", "-n", "jobs", name)
    replacement, pod = wait_for("its replacement", lambda: hog(cluster))
    assert pod.gets() == (0x7FF, 20)
    assert f"jobs.pod.{name}.bandwidth" in shell(f"kubectl cachelet unthrottle -n jobs pod/{replacement}").stderr
    shell(f"kubectl cachelet unthrottle -n jobs pod/{name}")
    wait_until_equal(pod.gets, (0x7FF, 100))
    assert "has no throttle" in shell(f"kubectl cachelet unthrottle -n jobs pod/{name}").stdout


def test_a_deployment_is_throttled_in_both_resources_and_each_throttle_has_its_own_end(cluster):
    _, pod = hog(cluster)
    shell("kubectl cachelet throttle -n jobs deploy/reindex 2ways --cache")
    shell("kubectl cachelet throttle -n jobs deploy/reindex 40% --for 1h")
    assert pod.gets() == (0x3, 40)
    brief = "kubectl cachelet throttle -n jobs deploy/reindex 30% --for 1s --timeout 0"
    assert " configured" in shell(brief, status=None).stdout  # It may end before it is confirmed.
    wait_until_equal(pod.gets, (0x3, 100))
    assert rows("kubectl cachelet unthrottle -n jobs deployment.apps/reindex")[-1][2] == "Lifted"
    assert pod.gets() == (0x7FF, 100)


def test_on_a_full_node_the_dry_run_and_the_command_say_who_gets_what(cluster):
    def throttle(amount):
        command = f"kubectl cachelet throttle -n jobs deploy/reindex {amount} -o json"
        foreseen, done = (json.loads(shell(line).stdout)["pods"] for line in (f"{command} --dry-run=server", command))
        mask, bandwidth = wait_for("the hog's group", hog(cluster)[1].gets)
        assert all(f"Granted L3={mask:x} MB={bandwidth}." in pods[0]["message"] for pods in (foreseen, done))
        assert foreseen[1:] == done[1:]
        return bandwidth, [pod["pod"].removeprefix("default/") for pod in done[1:] if pod["result"] == "Displaced"]

    fillers = [f"filler-{ways}" for ways in range(1, 7)]
    for ways, name in enumerate(fillers, 1):
        cluster.apply_pod(name, {"cachelet.io/cache": f"{ways}ways", "cachelet.io/bandwidth": "30%"})
    try:
        wait_until_equal(lambda: {cluster.verdict(name) for name in fillers}, {"True Applied"})
        wait_until_equal(lambda: rows("kubectl cachelet nodes")[1][1], "Full")
        assert throttle("40%") == (30, [])
        bandwidth, (displaced,) = throttle("20%")
        assert bandwidth == 20
        wait_until_equal(lambda: cluster.verdict(displaced), "False NoFreeSlot")
    finally:
        shell("kubectl cachelet unthrottle -n jobs deploy/reindex")
        cluster.kubectl("delete", "pods", *fillers)


def test_a_refusal_names_the_missing_right(cluster):
    refusal = shell("kubectl cachelet throttle pod/web 20%", "looker", 1).stderr
    assert 'cannot create resource "cachethrottles"' in refusal
    assert "ClusterRole cachelet-throttle" in refusal
    assert 'cannot list resource "resctrlnodes"' in shell("kubectl cachelet nodes", "nobody", 1).stderr
    assert 'cannot get resource "pods/proxy"' in shell("kubectl cachelet top", "half", 1).stderr
    partial = shell("kubectl cachelet explain pod/web", "half")
    assert 'cannot create resource "serviceaccounts/token"' in partial.stderr
    assert "cachelet.io/cache: 50%" in partial.stdout
    assert 'User "ann" cannot list' in shell("kubectl cachelet nodes --as ann", KUBECONFIG.name, 1).stderr


def test_an_agent_shows_its_status_only_to_the_viewers_token(cluster):
    def status_with(*token_request):
        headers = (
            {"x-cachelet-token": cluster.kubectl("create", "token", *token_request).strip()} if token_request else {}
        )
        try:
            return urllib.request.urlopen(urllib.request.Request(f"http://{ADDRESS}:9464/status", None, headers)).status
        except urllib.error.HTTPError as error:
            return error.code

    audience = "--audience=cachelet.io/agent"
    assert status_with("cachelet-viewer", SYSTEM, audience) == 200
    assert [status_with(), status_with("cachelet-viewer", SYSTEM), status_with("oncall", audience)] == [403] * 3


def test_kubectl_completes_commands_flags_and_names(cluster):
    def offered(words):
        return shell(f"kubectl __complete cachelet {words}").stdout.split()

    assert offered("th") == ["throttle", ":4"]
    assert offered("throttle --dr") == ["--dry-run", ":4"]
    assert offered("throttle dep") == ["deployment/", ":6"]
    assert offered("throttle -n jobs deploy/") == ["deploy/reindex", ":4"]
    assert offered("explain -n j") == ["jobs", ":4"]
    assert offered("top --node ''") == [NODE, ":4"]


def test_an_agent_of_the_release_gives_what_it_can_and_one_that_is_down_is_named(cluster):
    release, (name, _) = versions.install("21cb34e"), hog(cluster)
    agent = json.loads(cluster.kubectl("get", "daemonset/cachelet", SYSTEM, "-o", "json"))["spec"]["template"]
    cluster.kubectl("delete", "daemonset/cachelet", SYSTEM, "--cascade=foreground")
    # The release runs as a process. This pod has the agent's labels and port, so that the API server relays to it.
    ports = agent["spec"]["containers"][0]["ports"]
    stand_in = pod_manifest("old", hostNetwork=True, containers=[{**containers("sleep 600")[0], "ports": ports}])
    stand_in["metadata"] |= {"namespace": "cachelet-system", "labels": agent["metadata"]["labels"]}
    cluster.apply(stand_in)
    cluster.kubectl("wait", "--for=condition=Ready", "pod/old", SYSTEM, "--timeout=120s")
    assert f"no answer from node {NODE}: " in shell("kubectl cachelet top -A", status=1).stderr
    assert rows("kubectl cachelet nodes")[1][1] == "AgentStopped"

    arguments = ("-m", "cachelet", "run", "--socket", "/run/old.sock", "--nri-socket", NRI_SOCKET)
    arguments += ("--kubeconfig", KUBECONFIG, "--node-name", NODE, "--metrics-address", address := f"{ADDRESS}:9464")
    with running(arguments, release.environment(), Path("/run/old.log"), lambda: is_ready(address)):
        wait_until_equal(lambda: rows("kubectl cachelet nodes")[1][1], "Ready")
        top = shell("kubectl cachelet top -A -o json")
        assert "only the metrics" in top.stderr
        pods = {pod["name"]: pod for pod in json.loads(top.stdout)["items"]}
        assert (next(iter(pods)), pods[name]["state"], pods["web"]["state"]) == (name, "Unmanaged", "Applied")
        assert pods[name]["bytesPerSecond"] > 0
        assert f"pod/{name} 20%" in shell("kubectl cachelet neighbours pod/web").stdout.splitlines()[-1]
        assert "L3:0=3f;1=3f" in shell("kubectl cachelet explain pod/web").stdout
        assert "too old" in shell("kubectl cachelet throttle -n jobs deploy/reindex 20%", status=1).stdout
