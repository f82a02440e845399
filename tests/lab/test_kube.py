"""The client, the watch and the agent against the real API server. There is no kubelet: the tests play its part."""

import contextlib
import copy
import hashlib
import http.client
import itertools
import json
import ssl
import subprocess
import time
import urllib.error
import urllib.request

import pytest

from cachelet.kube import api as api_module
from cachelet.kube.api import Api, ApiError, path_of
from cachelet.kube.events import Events, Subject
from cachelet.kube.resctrlnode import read_node
from cachelet.kube.watch import Watch
from cachelet.pod import Pod
from tests.kube.relay import Relay
from tests.kube.stand_in import credential_plugin
from tests.support.agent import Agent
from tests.support.cluster import GATE, HOME, KUBECONFIG, Cluster, pod_manifest, write_kubeconfig
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = pytest.mark.isolated

CACHE = "cachelet.io/cache"
MAPS = path_of("v1", "configmaps", namespace="default")
WIPE = json.dumps({"status": {"conditions": []}})
MAY_LIST = ("auth", "can-i", "list", "configmaps", "--as=system:serviceaccount:default:shed")
_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        cluster.kill("kube-scheduler")
        cluster.install_crds()
        yield cluster


@pytest.fixture(scope="module")
def admin(cluster):
    return Api(KUBECONFIG)


@pytest.fixture
def relay(cluster):
    with Relay(443) as relay:
        relay.kubeconfig = write_kubeconfig(HOME / "relayed", admin_user(), relay.port)
        yield relay


def admin_user():
    return json.loads(KUBECONFIG.read_text())["users"][0]["user"]


class Maps:
    """Makes ConfigMaps with a label of its own, and consumes a watch of them."""

    def __init__(self, admin):
        self._admin, self._label = admin, f"test{next(_numbers)}"
        self.names, self.lists = set(), 0

    def make(self, name):
        self._admin.create(MAPS, {"metadata": {"name": f"{self._label}.{name}", "labels": {self._label: ""}}})

    def remove(self, name):
        self._admin.delete(f"{MAPS}/{self._label}.{name}")

    @contextlib.contextmanager
    def watched(self, kubeconfig, **how):
        def name_of(found):
            return found["metadata"]["name"].partition(".")[2]

        watch = Watch(Api(kubeconfig), MAPS, name_of, self, labels=self._label, **how)
        watch.start()
        yield watch
        watch.stop()

    def listed(self, items):
        self.names, self.lists = set(items), self.lists + 1

    def changed(self, item):
        self.names = self.names | {item}

    def deleted(self, item):
        self.names = self.names - {item}

    def become(self, names):
        wait_until_equal(lambda: self.names, set(names))


@pytest.fixture
def maps(admin):
    return Maps(admin)


def test_a_list_of_several_pages_comes_as_one(maps, monkeypatch):
    monkeypatch.setattr(api_module, "_PAGE", 2)
    for name in "abcde":
        maps.make(name)
    with maps.watched(KUBECONFIG) as watch:
        assert watch.synced.wait(60)
        assert (maps.names, maps.lists) == (set("abcde"), 1)


def test_a_list_that_is_too_large_for_one_reply_comes_in_smaller_pages(admin):
    names = [f"large-{number:02}" for number in range(20)]
    for name in names:
        admin.create(MAPS, {"metadata": {"name": name, "labels": {"large": ""}}, "data": {"a": "a" * 900_000}})
    listed = [item["metadata"]["name"] for page in admin.pages(MAPS, labelSelector="large") for item in page["items"]]
    assert listed == names


def test_a_broken_watch_resumes_without_a_list(maps, relay):
    with maps.watched(relay.kubeconfig) as watch:
        wait_until_equal(lambda: watch.problem, "")
        maps.make("a")
        maps.become("a")
        relay.freeze()
        maps.remove("a")
        maps.make("b")
        relay.cut(refusing=False)
        maps.become("b")
        assert (maps.lists, watch.problem) == (1, "")


def test_a_silent_connection_is_given_up(maps, relay):
    with maps.watched(relay.kubeconfig, silence=1) as watch:
        wait_until_equal(lambda: watch.problem, "")
        relay.freeze()
        maps.make("a")
        maps.become("a")


def test_a_watch_that_cannot_resume_lists_again(cluster, maps, relay):
    maps.make("a")
    with maps.watched(relay.kubeconfig):
        maps.become("a")
        relay.cut()
        maps.remove("a")
        maps.make("b")
        cluster.kill("kube-apiserver")  # the new one has no history
        cluster.start_api_server()
        relay.refusing = False
        maps.become("b")
        assert maps.lists >= 2


def test_watches_list_again_after_a_restore_of_etcd(cluster, maps, relay):
    """One sees the outage. The other does not, as behind a load balancer, and meets only silence."""
    maps.make("kept")
    cluster.back_up_etcd()
    unaware = copy.copy(maps)
    with maps.watched(KUBECONFIG) as aware, unaware.watched(relay.kubeconfig, silence=3600) as watch:
        wait_until_equal(lambda: watch.problem, "")
        for _ in range(150):  # The restored revision stays behind, although a starting server writes too.
            maps.make("lost")
            maps.remove("lost")
        maps.make("last")
        maps.become(["kept", "last"])
        unaware.become(["kept", "last"])
        relay.freeze()
        # A starting server binds its port at once, so an outage can otherwise end between two attempts.
        cluster.restore_etcd(lambda: wait_for("a refused connection", lambda: "refused" in aware.problem))
        maps.become(["kept"])
        watch._silence = 1
        relay.cut(refusing=False)
        unaware.become(["kept"])


def test_a_credential_plugin_that_fails_at_the_start_is_run_again(maps, tmp_path):
    user = credential_plugin(tmp_path, admin_user()["token"], failing_runs=[1, 2])
    maps.make("a")
    with maps.watched(write_kubeconfig(tmp_path / "kubeconfig", user)):
        maps.become("a")


def test_a_server_that_sheds_load_is_left_alone_for_as_long_as_it_asks(cluster, tmp_path):
    """API Priority and Fairness gives a ServiceAccount one seat, which a request with a missing body then holds."""
    version, name = "flowcontrol.apiserver.k8s.io/v1", {"name": "one-seat"}
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    level = {"type": "Limited", "limited": limited}
    subject = {"kind": "ServiceAccount", "serviceAccount": {"namespace": "default", "name": "shed"}}
    rule = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"]}
    flow = {"priorityLevelConfiguration": name, "rules": [{"subjects": [subject], "resourceRules": [rule]}]}
    cluster.apply({"apiVersion": version, "kind": "PriorityLevelConfiguration", "metadata": name, "spec": level})
    cluster.apply({"apiVersion": version, "kind": "FlowSchema", "metadata": name, "spec": flow})
    cluster.kubectl("create", "serviceaccount", "shed")
    cluster.kubectl("create", "role", "shed", "--verb=list,create", "--resource=configmaps")
    cluster.kubectl("create", "rolebinding", "shed", "--role=shed", "--serviceaccount=default:shed")
    cluster.kubectl("wait", "--for=condition=Dangling=False", "flowschema/one-seat")
    wait_for("its right", lambda: "yes" in cluster.kubectl(*MAY_LIST, check=False))
    token = cluster.kubectl("create", "token", "shed").strip()
    api = Api(write_kubeconfig(tmp_path / "kubeconfig", {"token": token}))

    def metric(name):
        lines = cluster.kubectl("get", "--raw", "/metrics").splitlines()
        found = (line for line in lines if line.startswith(f"apiserver_flowcontrol_{name}{{") and "one-seat" in line)
        return sum(int(line.split()[-1]) for line in found)

    holder = http.client.HTTPSConnection("127.0.0.1", context=ssl.create_default_context(cafile=HOME / "tls.crt"))
    with contextlib.closing(holder):
        holder.request("POST", MAPS, headers={"Authorization": f"Bearer {token}", "Content-Length": "9"})
        wait_until_equal(lambda: metric("current_executing_requests"), 1)
        began = time.monotonic()
        with pytest.raises(ApiError) as refusal:
            api.get(MAPS, limit=1)
        for _ in range(2):
            with contextlib.suppress(ApiError):
                api.get(MAPS, limit=1)
        seconds = time.monotonic() - began
    assert refusal.value.status == 429
    assert 1 <= metric("rejected_requests_total") <= 1 + seconds  # It never asks for less than a second.

    def served():
        with contextlib.suppress(ApiError):
            return api.get(MAPS, limit=1)

    wait_for("an answer", served)


def test_a_rotated_token_is_picked_up(maps, tmp_path):
    (token := tmp_path / "token").write_text("expired")
    maps.make("a")
    with maps.watched(write_kubeconfig(tmp_path / "kubeconfig", {"tokenFile": token.name})) as watch:
        assert wait_for("a refusal", lambda: watch.error).status == 401
        token.write_text(admin_user()["token"] + "\n")
        maps.become("a")


def test_events_outlast_an_outage_and_a_repeat_is_counted(admin, relay):
    def written():
        found = admin.get(path_of("v1", "events"), fieldSelector="reason=Repeated")["items"]
        return [(event["count"], len(event["message"].encode()) <= 1024) for event in found]

    events, subject = Events(Api(relay.kubeconfig), "cachelet"), Subject("v1", "Node", "n", "uid")
    events.start()
    relay.cut()
    events.emit(subject, "Repeated", "ü" * 2000)
    wait_for("the failure", lambda: events.queue.problem)
    relay.refusing = False
    wait_until_equal(written, [(1, True)])
    events.emit(subject, "Repeated", "ü" * 2000)
    wait_until_equal(written, [(2, True)])
    events.stop()


class AgentInCluster:
    """A Node object, and real processes in a plain cgroup tree for its pods."""

    def __init__(self, admin, folder, stack):
        self._admin, self._folder, self._stack = admin, folder, stack
        self.name = f"sim{next(_numbers)}"
        self._port = 20000 + next(_numbers)
        self._processes = {}
        (folder / "cgroup").mkdir()
        admin.create(path_of("v1", "nodes"), {"metadata": {"name": self.name, "labels": {"pool": "a"}}})

    def start_agent(self, kubeconfig=KUBECONFIG, config=None, machine=("--simulate", "spr:cdp,cdpl2")):
        """That machine has three slots."""
        places = ("--cgroup-root", self._folder / "cgroup", "--metrics-address", f"127.0.0.1:{self._port}")
        arguments = (*machine, *places, "--kubeconfig", kubeconfig, "--node-name", self.name)
        self.agent = self._stack.enter_context(Agent(self._folder, *arguments, config=config))
        return self.agent

    def run(self, name, annotations=None, **spec):
        pods = path_of("v1", "pods", namespace="default")
        uid = self._admin.create(pods, pod_manifest(name, annotations, nodeName=self.name, **spec))["metadata"]["uid"]
        process = self._stack.enter_context(subprocess.Popen(["sleep", "600"]))
        self._stack.callback(process.kill)
        self._processes[uid] = process
        (cgroup := self._folder / f"cgroup/kubepods/pod{uid}").mkdir(parents=True)
        (cgroup / "cgroup.procs").write_text(f"{process.pid}\n")
        container = {"name": "main", "image": "i", "imageID": "", "ready": True, "restartCount": 0}
        running = {**container, "containerID": f"lab://{uid}", "state": {"running": {}}}
        self._admin.patch(f"{pods}/{name}/status", {"status": {"phase": "Running", "containerStatuses": [running]}})
        return uid

    def kill(self, uid):
        self._processes[uid].kill()
        self._processes[uid].wait()
        (self._folder / f"cgroup/kubepods/pod{uid}/cgroup.procs").write_text("")

    def granted(self):
        return {key.removeprefix("default/"): pod["granted"] for key, pod in self.agent.status()["pods"].items()}

    def readyz(self):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self._port}/readyz") as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except urllib.error.URLError:
            return 0, ""

    def says(self, status, words):
        wait_for(f"{status} with {words!r}", lambda: (reply := self.readyz())[0] == status and words in reply[1])

    def published(self, cluster):
        return (cluster.get("resctrlnode", self.name) or {}).get("status", {})


@pytest.fixture
def node(admin, tmp_path):
    with contextlib.ExitStack() as stack:
        yield AgentInCluster(admin, tmp_path, stack)


def test_slots_go_by_priority_and_an_edit_succeeds_on_a_full_node(cluster, node):
    cluster.kubectl("create", "priorityclass", "high", "--value=1000")
    node.start_agent()
    uids = {name: node.run(name, {CACHE: f"{ways}ways"}) for ways, name in enumerate(["a", "b", "c", "low"], 1)}
    uids["high"] = node.run("high", {CACHE: "5ways"}, priorityClassName="high")
    wait_until_equal(lambda: [cluster.verdict(name) for name in uids], ["True Applied"] * 3 + ["False NoFreeSlot"] * 2)

    cluster.kubectl("annotate", "pod", "a", "--overwrite", f"{CACHE}=6ways")
    wait_for("the edit", lambda: "L3CODE=3f" in cluster.granted("a"))
    wait_for("its event", lambda: "Granted 6 ways of L3CODE (" in cluster.kubectl("events", "--for", "pod/a"))

    node.kill(uids["b"])
    cluster.kubectl("patch", "pod", "b", "--subresource=status", "-p", '{"status": {"phase": "Succeeded"}}')
    wait_until_equal(lambda: cluster.events("high"), [("Warning", "NoFreeSlot"), ("Normal", "Applied")])
    assert cluster.verdict("low") == "False NoFreeSlot"

    def waiting():
        placements = read_node(cluster.get("resctrlnode", node.name)).layout.placements
        return {name: placements[uid].waiting for name, uid in uids.items() if uid in placements}

    wait_until_equal(waiting, {"a": False, "c": False, "high": False, "low": True})


def test_the_nodes_labels_choose_its_config(cluster, node):
    entries = [
        {"selector": {"matchLabels": {"pool": pool}}, "exclusive": {"max": f"{ways}ways"}}
        for pool, ways in (("a", 2), ("b", 4))
    ]
    agent = node.start_agent(config=f"nodes: {json.dumps(entries)}")
    ways = {"max": 2, "used": 0, "free": 2, "domains": {"0": {"used": 0}, "1": {"used": 0}}}
    wait_until_equal(lambda: node.published(cluster).get("exclusiveWays"), ways)
    cluster.kubectl("delete", "resctrlnode", node.name)
    cluster.kubectl("label", "node", node.name, "--overwrite", "pool=b")
    wait_until_equal(lambda: node.published(cluster).get("config"), '{"exclusive":{"max":"4ways"}}')
    assert agent.stop() == 0
    assert node.published(cluster)["agent"]["state"] == "Stopped"


def test_hooks_work_while_the_api_server_is_away_and_its_list_releases_no_running_pod(node, relay):
    relay.cut()
    agent = node.start_agent(relay.kubeconfig)
    node.says(503, "the pods are not known yet: cannot watch pods: no answer from")
    with agent.client() as client:
        client.run_sandbox(Pod("uid-1", "default", "local", annotations={CACHE: "2ways"}))
    wait_for("the pod's group", lambda: "L3CODE=3" in node.granted().get("local", "").split())
    relay.refusing = False
    node.says(200, "ok\n")
    assert "L3CODE=3" in node.granted()["local"].split()


def test_a_pod_cannot_pose_as_the_mirror_of_another(cluster, node):
    node.start_agent()
    victim = node.run("victim")
    node.run("poser", {"kubernetes.io/config.mirror": victim, CACHE: "1way"}, automountServiceAccountToken=False)
    node.run("after", **GATE)
    wait_until_equal(lambda: cluster.verdict("after"), "True Unmanaged")
    cluster.kubectl("delete", "pod", "poser")
    node.run("last", **GATE)
    wait_until_equal(lambda: cluster.verdict("last"), "True Unmanaged")
    assert node.granted() == {"victim": "", "after": "", "last": ""}


def test_a_condition_that_is_right_is_not_written_again_and_one_that_is_wiped_is(cluster, node):
    def versions():
        return [cluster.get("pod", name)["metadata"]["resourceVersion"] for name in ("quiet", "ordinary")]

    node.start_agent()
    node.run("ordinary")
    node.run("quiet", {CACHE: "2ways"})
    wait_until_equal(lambda: cluster.events("quiet"), [("Normal", "Applied")])
    cluster.kubectl("label", "pods", "quiet", "ordinary", "touched=yes")
    before = versions()
    node.run("wiped", {CACHE: "2ways"})
    wait_until_equal(lambda: cluster.verdict("wiped"), "True Applied")
    cluster.kubectl("patch", "pod", "wiped", "--subresource=status", "--type=merge", "-p", WIPE)
    wait_until_equal(lambda: cluster.verdict("wiped"), "True Applied")
    assert versions() == before
    assert (cluster.verdict("ordinary"), cluster.events("quiet")) == ("", [("Normal", "Applied")])


def test_a_node_without_resctrl_is_ready_and_says_so(cluster, node, tmp_path):
    (unmounted := tmp_path / "resctrl").mkdir()
    node.start_agent(machine=("--resctrl-root", unmounted))
    node.run("unlucky", {CACHE: "2ways"})
    node.says(200, "resctrl is not mounted")
    wait_until_equal(lambda: cluster.verdict("unlucky"), "False NoResctrl")
    wait_for("its ResctrlNode", lambda: node.published(cluster))
    assert "not mounted" in read_node(cluster.get("resctrlnode", node.name)).policy.unavailable


def test_no_permission_and_no_crd_are_warnings_until_they_are_mended(cluster, node, tmp_path):
    cluster.kubectl("delete", "crd", "resctrlnodes.cachelet.io")
    cluster.kubectl("create", "serviceaccount", "newcomer")
    token = cluster.kubectl("create", "token", "newcomer").strip()
    agent = node.start_agent(write_kubeconfig(tmp_path / "kubeconfig", {"token": token}))
    node.says(503, 'cannot list resource "pods"')
    grant = ("--clusterrole=cluster-admin", "--serviceaccount=default:newcomer")
    cluster.kubectl("create", "clusterrolebinding", "newcomer", *grant)
    node.says(200, "warning: cannot write the ResctrlNode: its CRD is not installed")
    cluster.install_crds()
    wait_for("its ResctrlNode", lambda: node.published(cluster))
    assert agent.log.read_text().count("its CRD is not installed") == 1


def test_kubectl_shows_the_config_in_force_after_a_start_with_a_bad_one(cluster, node):
    agent = node.start_agent(config="classes: {batch: {cache: 2ways}}")
    digest = hashlib.sha256(agent.config.read_bytes()).hexdigest()[:8]
    agent.kill()
    agent.write_config("clases: {}")
    agent.start()
    wait_for("the problem", lambda: "last accepted config" in str(node.published(cluster).get("problems")))
    heading, row = cluster.kubectl("get", "resctrlnodes", node.name).splitlines()
    assert heading.split()[-2:] == ["MODE", "CONFIG"]
    assert row.split()[-2:] == ["Enforce", digest]
    agent.reload("mode: Observe")
    wait_until_equal(lambda: cluster.kubectl("get", "resctrlnodes", node.name).split()[-2], "Observe")
