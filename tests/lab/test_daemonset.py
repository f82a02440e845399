"""The deployment as it is shipped, under the real kubelet and its own ServiceAccount, on the mounted simulator."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from cachelet.kube.api import Api, ApiError, Patch
from cachelet.kube.resctrlnode import COLLECTION, KIND
from tests.lab import simulated
from tests.network import links
from tests.support import kernel
from tests.support.cluster import (
    ADDRESS,
    GATE,
    HOME,
    IPV4,
    IPV6,
    NODE,
    STATIC_PODS,
    Cluster,
    pod_manifest,
    write_kubeconfig,
)
from tests.support.containerd import VERSIONS, Containerd
from tests.support.helm import CHART, HelmError, helm, parent_chart, printed_commands
from tests.support.logs import show_on_failure
from tests.support.paths import LAB, ROOT
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = pytest.mark.isolated

SYSTEM = "--namespace=cachelet-system"
AGENTS = "--selector=app.kubernetes.io/component=agent"
LEFTOVERS = "daemonsets,jobs,configmaps,serviceaccounts,resourcequotas,clusterroles,crds"
CACHE, BANDWIDTH = "cachelet.io/cache", "cachelet.io/bandwidth"
((NETWORK, SLOWER),) = links.limits("5M", "10M").items()


@dataclass(frozen=True)
class RunningPod:
    uid: str

    def threads(self):
        return kernel.threads(f"/kubepods/besteffort/pod{self.uid}")

    def group(self):
        """The control group whose monitoring group for this pod has just its threads."""
        try:
            for group in kernel.monitoring_groups():
                if group.endswith(self.uid) and kernel.tasks(group) == self.threads() != set():
                    return str(Path(group).parent.parent)
        except OSError:  # it is being moved
            pass
        return None

    def counted(self):
        """The bytes that its monitoring group has seen."""
        files = kernel.RESCTRL.glob(f"{self.group()}/mon_groups/*{self.uid}/mon_data/*/mbm_total_bytes")
        return sum(int(file.read_text()) for file in files)

    def gets(self):
        lines = kernel.schemata(group) if (group := self.group()) else None
        return lines and (lines["L3"][0], lines["MB"][0])


@contextmanager
def installation(network=IPV4):
    image = Path("/run/cachelet-image.tar")
    if built := os.environ.get("CACHELET_IMAGE"):  # hack/test-image sets this
        build = subprocess.Popen(["cp", built, image])
    else:
        build = subprocess.Popen([sys.executable, ROOT / "hack/build-image.py", "localhost/cachelet:0.1.0", image])
    with simulated.mounted("skx"), Containerd(ipv6=network == IPV6), Cluster(network=network) as cluster:
        cluster.start_kubelet()
        assert build.wait() == 0
        subprocess.run([LAB / VERSIONS["2.1"] / "usr/bin/ctr", "-n", "k8s.io", "images", "import", image], check=True)
        image.unlink()
        cluster.kubectl("apply", "-k", str(ROOT / "deploy"))
        rolled_out(cluster)
        yield cluster


@pytest.fixture(scope="module")
def installed():
    with installation() as cluster:
        yield cluster


@pytest.fixture
def cluster(installed):
    yield installed
    installed.kubectl("delete", "pods", "--all", "--wait=false")


def rolled_out(cluster):
    try:
        cluster.kubectl("rollout", "status", "daemonset/cachelet", SYSTEM, "--timeout=120s")
    except AssertionError:
        print(cluster.kubectl("describe", "pods", SYSTEM))
        raise
    finally:
        for log in Path("/var/log/pods").glob("cachelet-system_*/*/*.log"):
            show_on_failure(log)


def upgrade(cluster, *settings):
    manifests = helm("template", "cachelet", CHART, SYSTEM, "--no-hooks", *(f"--set={each}" for each in settings))
    cluster.kubectl("apply", "-f", "-", stdin=manifests)
    rolled_out(cluster)


def follow(cluster, commands, **placeholders):
    """Runs commands of the chart's notes as they are printed, but for their placeholders. Returns the last output."""
    for command in commands:
        for placeholder, value in placeholders.items():
            command = command.replace(placeholder, shlex.quote(str(value)))
        program, *arguments = shlex.split(command)
        output = {"helm": helm, "kubectl": cluster.kubectl}[program](*arguments)
    return output


def agent_pod(cluster):
    (found,) = json.loads(cluster.kubectl("get", "pods", SYSTEM, AGENTS, "-o", "json"))["items"]
    return found


def run(cluster, name, annotations=None, **spec):
    cluster.apply_pod(name, annotations, **spec)
    cluster.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=120s")
    return RunningPod(cluster.get("pod", name)["metadata"]["uid"])


@contextlib.contextmanager
def static_pod(name, annotations):
    (manifest := STATIC_PODS / f"{name}.json").write_text(json.dumps(pod_manifest(name, annotations)))
    try:
        yield
    finally:
        manifest.unlink()


def masks_in_use():
    with contextlib.suppress(OSError):  # a group has just gone
        found = [kernel.schemata(group) for group in kernel.control_groups() if kernel.tasks(group)]
        return {lines["L3"][0] for lines in found if lines}
    return set()


def containers(*scripts):
    (plain,) = pod_manifest("")["spec"]["containers"]
    return [{**plain, "name": f"c{n}", "command": ["sh", "-c", script]} for n, script in enumerate(scripts)]


def probe(path):
    with urllib.request.urlopen(f"http://{ADDRESS}:9464{path}") as reply:
        return reply.read().decode()


def shaping():
    """The limits of each pod that has any, in Mbit/s towards it and from it."""
    found = (links.shaping(link["ifname"]) for link in links.show("ip link show master cni0"))
    return [limits for limits in found if any(limits)]


def node_status(cluster):
    return (cluster.get("resctrlnode", NODE) or {}).get("status", {})


def test_the_agent_is_ready_and_describes_its_node(cluster):
    wait_until_equal(lambda: (probe("/healthz"), probe("/readyz")), ("ok\n", "ok\n"))
    columns = [NODE, "true", "7", "7", "0", "0", "AtStart", "Running"]
    wait_until_equal(lambda: cluster.kubectl("get", "resctrlnodes", "--no-headers").split()[:8], columns)
    (owner,) = cluster.get("resctrlnode", NODE)["metadata"]["ownerReferences"]
    assert owner["uid"] == cluster.get("node", NODE)["metadata"]["uid"]

    name = agent_pod(cluster)["metadata"]["name"]
    assert "already mounted" in cluster.kubectl("logs", SYSTEM, name, "-c", "mount")
    status = json.loads(cluster.kubectl("exec", SYSTEM, name, "--", "cachelet", "status", "-o", "json"))
    assert status["sources"]["api"]["connected"]


def test_the_charts_quota_is_what_admits_a_critical_pod(cluster):
    critical = json.dumps(pod_manifest("critical", priorityClassName="system-node-critical"))
    with pytest.raises(AssertionError, match="insufficient quota to match these scopes"):
        cluster.kubectl("create", "-f", "-", stdin=critical)
    assert agent_pod(cluster)["spec"]["priorityClassName"] == "system-node-critical"


def test_the_verify_job_refuses_a_node_with_workloads_and_measures_when_forced(cluster):
    def log_of_job(flags):
        job = (ROOT / "deploy/verify-job.yaml").read_text().replace("NODE_NAME", NODE)
        cluster.kubectl("create", "-f", "-", stdin=job.replace("--seconds=60", flags))
        try:
            cluster.kubectl(
                "wait", "--for=jsonpath={.status.conditions}", "job/cachelet-verify", SYSTEM, "--timeout=120s"
            )
            return cluster.kubectl("logs", "job/cachelet-verify", SYSTEM)
        finally:
            cluster.kubectl("delete", "job/cachelet-verify", SYSTEM, "--cascade=foreground")

    run(cluster, "tenant")
    assert "runs workloads (default/tenant)," in log_of_job("--seconds=1")
    assert "THE WORK ACHIEVED" in log_of_job("--seconds=1, --force")
    assert "cachelet.verify" not in kernel.groups()


def test_an_edit_throttles_a_running_pod_and_a_mistyped_one_changes_nothing(cluster):
    cluster.apply_pod("plain")
    busy_then_idle = "i=0; while [ $i -lt 200000 ]; do i=$((i+1)); done; sleep 600 & sleep 600 & wait"
    hog = run(cluster, "hog", {CACHE: "3ways"}, containers=containers(busy_then_idle), **GATE)
    wait_until_equal(lambda: (len(hog.threads()), hog.gets()), (4, (0x7, 100)))
    assert cluster.granted("hog") == {"L3=7", "MB=100"}
    ready_since, counted = cluster.condition("hog")["lastTransitionTime"], hog.counted()
    run(cluster, "twin", {CACHE: "3ways"})  # so that the edit must move it, and cannot rewrite its group
    assert 'pod="hog"' in probe("/metrics")

    cluster.kubectl("annotate", "pod", "hog", f"{BANDWIDTH}=20%")
    wait_until_equal(hog.gets, (0x7, 20))
    assert hog.counted() >= counted > 0
    wait_until_equal(lambda: cluster.granted("hog"), {"L3=7", "MB=20"})

    cluster.kubectl("annotate", "pod", "hog", "--overwrite", f"{BANDWIDTH}=fast")
    wait_until_equal(lambda: cluster.verdict("hog"), "True EditRejected")
    assert hog.gets() == (0x7, 20)

    cluster.kubectl("annotate", "pod", "hog", f"{BANDWIDTH}-", f"{CACHE}-")
    wait_until_equal(hog.group, kernel.DEFAULT)
    events = [("Normal", "Applied"), ("Normal", "Applied"), ("Warning", "EditRejected"), ("Normal", "Unmanaged")]
    wait_until_equal(lambda: cluster.events("hog"), events)
    assert cluster.condition("hog")["lastTransitionTime"] == ready_since
    assert (cluster.verdict("plain"), cluster.events("plain")) == ("", [])


def test_a_gate_keeps_a_rejected_pod_unready_until_it_is_mended(cluster):
    cluster.apply_pod("typo", {"cachelet.io/class": "gold"}, **GATE)
    cluster.kubectl("wait", "--for=condition=ContainersReady", "pod/typo", "--timeout=120s")
    wait_until_equal(lambda: cluster.verdict("typo"), "False UnknownClass")
    assert cluster.condition("typo", "Ready")["status"] == "False"
    cluster.kubectl("annotate", "pod", "typo", "cachelet.io/class-", f"{CACHE}=2ways")
    cluster.kubectl("wait", "--for=condition=Ready", "pod/typo", "--timeout=120s")


def test_a_static_pod_and_its_mirror_are_one_pod(cluster):
    with static_pod("static", {CACHE: "4ways"}):
        mirror = wait_for("the mirror pod", lambda: cluster.get("pod", f"static-{NODE}"))["metadata"]
        pod = RunningPod(mirror["annotations"]["kubernetes.io/config.mirror"])
        wait_until_equal(lambda: cluster.verdict(mirror["name"]), "True Applied")
        wait_until_equal(pod.gets, (0xF, 100))
        assert not any(mirror["uid"] in group for group in kernel.groups())


def test_an_agent_can_write_only_what_is_its_own(cluster):
    cluster.apply_pod("here", nodeName=NODE)
    cluster.apply_pod("elsewhere", nodeName="node2")
    bound = ("--bound-object-kind=Pod", f"--bound-object-name={agent_pod(cluster)['metadata']['name']}")
    token = cluster.kubectl("create", "token", "cachelet", SYSTEM, *bound).strip()
    api = Api(write_kubeconfig(HOME / "agent", {"token": token}))

    def patch(pod, change):
        api.patch(f"/api/v1/namespaces/default/pods/{pod}/status", change, Patch.STRATEGIC)

    def conditions(kind):
        return {"status": {"conditions": [{"type": kind, "status": "False"}]}}

    patch("here", conditions("cachelet.io/Applied"))
    with pytest.raises(ApiError, match="pods of its own node"):
        patch("elsewhere", conditions("cachelet.io/Applied"))
    for change in (conditions("Other"), {"metadata": {"labels": {"a": "b"}}}, {"status": {"message": "hello"}}):
        with pytest.raises(ApiError, match="nothing of a pod but the condition"):
            patch("here", change)
    with pytest.raises(ApiError, match="own node's ResctrlNode"):
        api.create(COLLECTION, {"apiVersion": "cachelet.io/v1alpha1", "kind": KIND, "metadata": {"name": "node2"}})
    event = {"metadata": {"name": "e"}, "involvedObject": {"namespace": "default"}, "source": {"component": "kubelet"}}
    with pytest.raises(ApiError, match="own node's name"):
        api.create("/api/v1/namespaces/default/events", event)


def test_the_agent_outlasts_the_api_server(cluster):
    pod = run(cluster, "steady", {CACHE: "3ways"})
    cluster.kill("kube-apiserver")
    wait_for("the agent to notice, and stay ready", lambda: "warning: cannot watch pods" in probe("/readyz"))
    with static_pod("meanwhile", {CACHE: "6ways"}):
        wait_for("a pod to be placed meanwhile", lambda: 0x3F in masks_in_use())
    assert pod.gets() == (0x7, 100)
    cluster.start_api_server()
    cluster.kubectl("annotate", "pod", "steady", f"{BANDWIDTH}=30%")
    wait_until_equal(pod.gets, (0x7, 30))
    wait_until_equal(lambda: cluster.granted("steady"), {"L3=7", "MB=30"})
    assert agent_pod(cluster)["status"]["containerStatuses"][0]["restartCount"] == 0


def test_a_roll_out_moves_no_pod_and_undoes_no_edit(cluster):
    def conditions():
        return [(cluster.condition(name), cluster.events(name)) for name in ("edited", "mistyped")]

    edited = run(cluster, "edited", {CACHE: "3ways", **links.limits("20M")}, **GATE)
    mistyped = run(cluster, "mistyped", {CACHE: "2ways"}, **GATE)
    assert shaping() == [(20, 0)]
    cluster.kubectl("annotate", "pod", "edited", "--overwrite", f"{CACHE}=5ways", f"{NETWORK}={SLOWER}")
    cluster.kubectl("annotate", "pod", "mistyped", "--overwrite", f"{CACHE}=2wyas")
    wait_until_equal(lambda: cluster.granted("edited"), {"L3=1f", "MB=100", "ingress=5Mbit/s", "egress=10Mbit/s"})
    wait_until_equal(lambda: [len(events) for _, events in conditions()], [2, 2])
    wait_until_equal(kernel.control_groups, groups := {edited.group(), mistyped.group()})
    old, before = agent_pod(cluster)["metadata"]["name"], conditions()

    with kernel.recording_changes() as changes:
        cluster.kubectl("rollout", "restart", "daemonset/cachelet", SYSTEM)
        rolled_out(cluster)
        run(cluster, "newcomer", **GATE)  # its gate opens only once the new agent writes conditions
    assert agent_pod(cluster)["metadata"]["name"] != old
    assert changes  # the newcomer's monitoring group, at least
    assert {path for path in changes if path.startswith(tuple(groups))} == set()
    assert (edited.gets(), mistyped.gets(), shaping()) == ((0x1F, 100), (0x3, 100), [(5, 10)])
    assert conditions() == before


def test_without_nri_placement_is_late_and_a_gate_still_holds(cluster):
    upgrade(cluster, "nriFolder=")
    assert "warning: placement is late" in probe("/readyz")
    wait_until_equal(lambda: node_status(cluster)["placement"], "Late")
    spec = {"containers": containers("exec sleep 600", "exec sleep 600"), "securityContext": {"runAsUser": 1000}}
    pod = run(cluster, "late", {CACHE: "2ways", **links.limits("30M")}, **spec, **GATE)
    assert (len(pod.threads()), pod.gets()) == (3, (0x3, 100))
    assert (30, 0) in shaping()
    cluster.kubectl("delete", "pod", "late")
    wait_until_equal(kernel.control_groups, set())


@pytest.mark.timeout(300)
def test_helm_installs_it_changes_its_config_and_leaves_nothing(cluster, tmp_path):
    def release(*arguments):
        output = helm("upgrade", "--install", "cachelet", CHART, SYSTEM, "--reuse-values", *arguments)
        rolled_out(cluster)
        return output

    def refusal(text):
        (refused := tmp_path / "refused.yaml").write_text(text)
        with pytest.raises(HelmError) as raised:
            release(f"--set-file=config={refused}")
        print(raised.value)
        return str(raised.value)

    cluster.kubectl("delete", "--filename", str(ROOT / "deploy/manifests.yaml"), "--cascade=foreground")
    cluster.kubectl("delete", "--filename", str(ROOT / "deploy/crds"))
    assert "config.yaml:2: error: config: clases: unknown key; did you mean 'classes'?" in refusal("\nclases: {}")
    assert cluster.kubectl("get", "daemonsets", SYSTEM, "-o", "name") == ""
    helm("uninstall", "cachelet", SYSTEM)
    release("--set=proxyFolder=/run/hookserver.d")
    agent = agent_pod(cluster)["metadata"]["name"]
    pod = run(cluster, "job", {"cachelet.io/class": "batch", **links.limits("20M", "10M")})

    wait_for("its ResctrlNode", lambda: node_status(cluster))
    eight_classes = json.dumps({"classes": {f"c{n}": {"cache": f"{n}ways"} for n in range(1, 9)}})
    assert f"config on {NODE}: its classes and ceilings need 8 control groups" in refusal(eight_classes)
    assert "8ways" not in cluster.kubectl("get", "configmap/cachelet", SYSTEM, "-o", "yaml")
    (nodes := tmp_path / "nodes.yaml").write_text(cluster.kubectl("get", "resctrlnodes,nodes", "-o", "yaml"))
    check = [sys.executable, "-m", "cachelet", "check", "--config=-", f"--profile={nodes}"]
    assert f"config on {NODE}: " in subprocess.run(check, input=eight_classes, capture_output=True, text=True).stdout

    (config := tmp_path / "config.yaml").write_text("default: {cache: 0-80%}\nclasses: {batch: {cache: 2ways}}\n")
    *_, uninstall = printed_commands(release(f"--set-file=config={config}"))
    cluster.kubectl("annotate", "pod", SYSTEM, agent, "hurry=1")  # or kubelet renews its volumes within a minute or so
    wait_until_equal(lambda: (pod.gets(), shaping()), ((0x3, 100), [(20, 10)]))
    wait_until_equal(lambda: kernel.schemata(kernel.DEFAULT)["L3"][0], 0x1FF)
    wait_for("its ResctrlNode", lambda: "batch" in node_status(cluster).get("config", ""))
    assert agent_pod(cluster)["metadata"]["name"] == agent
    assert (registration := Path("/run/hookserver.d/cachelet.json")).exists()

    follow(cluster, uninstall, CHART=CHART)
    assert (kernel.groups(), kernel.schemata(kernel.DEFAULT)["L3"][0]) == (set(), 0x7FF)
    assert (shaping(), links.ifbs(), registration.exists()) == ([], [], False)
    assert pod.threads()
    assert "cachelet" not in cluster.kubectl("get", LEFTOVERS, SYSTEM, "-o", "name")


@pytest.mark.timeout(300)
def test_a_subchart_is_installed_used_and_removed_by_the_steps_that_it_prints(cluster, tmp_path):
    for path in ("deploy/manifests.yaml", "deploy/crds"):  # they are there if this test runs alone
        cluster.kubectl("delete", "--filename", str(ROOT / path), "--ignore-not-found", "--cascade=foreground")
    wait_until_equal(lambda: cluster.kubectl("get", "pods", SYSTEM, AGENTS, "-o", "name"), "")
    cluster.kubectl("create", "namespace", "platform")
    cluster.kubectl("label", "namespace", "platform", "pod-security.kubernetes.io/enforce=baseline")
    parent = parent_chart(tmp_path / "platform", alias="llc", condition="llc.enabled")
    values = "--set=llc.enabled=true,global.team=nodes"
    notes = helm("install", "site", parent, "--namespace=platform", "--render-subchart-notes", values)
    wait, (show_events, admit), (annotate, show_outcome), uninstall = printed_commands(notes)

    wait_for("the refusal of its pod", lambda: "violates PodSecurity" in follow(cluster, [show_events]))
    follow(cluster, [admit])
    wait_for("its ResctrlNode", lambda: "Running" in follow(cluster, wait), 120)
    pod = run(cluster, "hog")
    follow(cluster, [annotate], POD="hog")
    wait_until_equal(pod.gets, (0x7FF, 20))
    wait_for("its event", lambda: "a bandwidth limit of 20%" in follow(cluster, [show_outcome], POD="hog"))

    follow(cluster, uninstall, CHART=parent)
    assert (kernel.groups(), bool(pod.threads())) == (set(), True)
    assert "cachelet" not in cluster.kubectl("get", LEFTOVERS, "--namespace=platform", "-o", "name")
    assert helm("list", "--namespace=platform", "--short").split() == ["site"]
