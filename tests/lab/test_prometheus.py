"""A real Prometheus, scraping the agent as the chart's PodMonitor says, with a real API server behind it."""

import json
import re
import subprocess
import threading
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest
import yaml

from cachelet.daemon.agent import Agent
from cachelet.daemon.options import Options
from cachelet.monitor import limits
from cachelet.runtime.client import AgentClient
from tests.monitor.scraping import get, scrape
from tests.support.cluster import KUBECONFIG, Cluster, pod_manifest
from tests.support.helm import CHART, render
from tests.support.logs import show_on_failure
from tests.support.needs import need
from tests.support.paths import LAB, ROOT
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = pytest.mark.isolated

BIN = LAB / "prometheus/usr/bin"
RULES, ALERT_TESTS = CHART / "monitoring/rules.yaml", ROOT / "tests/monitor/alerts.yaml"
AGENT, PROMETHEUS = ("127.0.0.1", 9464), ("127.0.0.1", 9090)  # in a network namespace of our own
# The capacity is far too low, so the hog's 10% come to far more than it asked for.
CONFIG = "classes: {batch: {cache: 0-30%}}\nbandwidthCapacity: 10MB/s"
CONFIG += "\nguard: {capacity: 900GB/s, throttle: [{class: batch}]}"
HOG = {"cachelet.io/class": "batch", "cachelet.io/bandwidth": "1MB/s"}


def promtool(*arguments, stdin=None):
    need((BIN / "promtool").exists(), "needs Prometheus: run `make lab`")
    done = subprocess.run([BIN / "promtool", *arguments], input=stdin, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def spawn(stack, *command, **how):
    process = stack.enter_context(subprocess.Popen(command, **how))
    stack.callback(process.kill)
    return process


class ScrapedAgent:
    """The agent on a simulated machine, with its pods from a real API server."""

    def __init__(self, stack, folder):
        self._stack, self._cgroups = stack, folder / "cgroup"
        self._cgroups.mkdir()
        self._running = {}
        self.cluster = stack.enter_context(Cluster())
        self.cluster.install_crds()
        self.cluster.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}})
        (folder / "config.yaml").write_text(CONFIG)
        options = Options(
            folder / "config.yaml",
            simulate="skx",
            cgroup_root=self._cgroups,
            socket=folder / "agent.sock",
            nri_socket=None,
            kubeconfig=KUBECONFIG,
            node_name="n1",
            metrics_address=AGENT,
        )
        self.agent, ready = Agent(options), threading.Event()
        (thread := threading.Thread(target=self.agent.run, args=[ready.set])).start()
        stack.callback(thread.join)
        stack.callback(self.agent.loop.stop)
        assert ready.wait(60)

    def run(self, name, annotations, script):
        self.cluster.apply(pod_manifest(name, annotations, nodeName="n1"))
        uid = self.cluster.get("pod", name)["metadata"]["uid"]
        (cgroup := self._cgroups / f"kubepods/pod{uid}").mkdir(parents=True)
        process = spawn(self._stack, "sh", "-c", script)
        (cgroup / "cgroup.procs").write_text(f"{process.pid}\n")
        self._running[name] = process, cgroup
        wait_for(f"{name} to be known", lambda: self.agent.dispatcher.pod(uid))

    def delete(self, name):
        """As kubelet does, it ends the pod's processes first."""
        process, cgroup = self._running.pop(name)
        process.kill()
        process.wait()
        (cgroup / "cgroup.procs").write_text("")
        self.cluster.kubectl("delete", "pod", name, "--force")

    def restart_container(self, name):
        with AgentClient(self.agent.options.socket, timeout=60) as proxy:
            proxy.start_container(self.agent.dispatcher.pod(self.agent.status()["pods"][f"default/{name}"]["uid"]))


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setattr(limits, "INTERVAL", 0.5)
        node = ScrapedAgent(stack, tmp_path_factory.mktemp("node"))
        node.run("hog", HOG, "while :; do :; done")
        node.run("idle", {}, "exec sleep 3600")
        yield node


def scrape_config():
    """What the Prometheus Operator makes of the PodMonitor, with a fixed target in place of discovery."""
    monitor = render("--set=monitoring.podMonitor.enabled=true")["PodMonitor", "cachelet"]
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    labels = {"__meta_kubernetes_pod_node_name": "n1", "namespace": "system", "pod": "cachelet-x", "container": "agent"}
    return {
        "job_name": "system/cachelet",
        "scrape_interval": "1s",
        "honor_labels": endpoint["honorLabels"],
        "static_configs": [{"targets": ["{}:{}".format(*AGENT)], "labels": labels}],
        "relabel_configs": [
            {re.sub("[A-Z]", r"_\g<0>", key).lower(): value for key, value in step.items()}
            for step in endpoint["relabelings"]
        ],
    }


def ask(path, **parameters):
    return json.loads(get(PROMETHEUS, f"/api/v1/{path}?{urlencode(parameters)}")[0])["data"]


@pytest.fixture(scope="module")
def query(node, tmp_path_factory):
    need((BIN / "prometheus").exists(), "needs Prometheus: run `make lab`")
    folder = tmp_path_factory.mktemp("prometheus")
    config = {"global": {"evaluation_interval": "1s"}, "rule_files": [str(RULES)], "scrape_configs": [scrape_config()]}
    (folder / "prometheus.yml").write_text(json.dumps(config))
    show_on_failure(log := folder / "prometheus.log")
    flags = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address={}:{}".format(*PROMETHEUS),
    ]
    with ExitStack() as stack:
        spawn(stack, BIN / "prometheus", *flags, cwd=folder, stderr=stack.enter_context(log.open("w")))
        wait_for("Prometheus", lambda: "ready to receive web requests" in log.read_text())

        def query(expression):
            """The series that have a number, as labels and value."""
            for name, value in {"$node": "n1", "$namespace": ".+", "$__rate_interval": "1m"}.items():
                expression = expression.replace(name, value)
            found = ask("query", query=expression)["result"]
            return [(each["metric"], float(each["value"][1])) for each in found if each["value"][1] != "NaN"]

        wait_for("the first scrape", lambda: query("up == 1"))
        yield query


def test_every_query_of_the_dashboard_returns_data(node, query):
    node.restart_container("hog")
    dashboard = json.loads((CHART / "monitoring/dashboard.json").read_text())
    targets = [target for panel in dashboard["panels"] for target in panel.get("targets", ())]
    assert len(targets) > 20
    wait_until_equal(lambda: [target["expr"] for target in targets if not query(target["expr"])], [])
    for target in targets:
        in_legend = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
        assert in_legend <= query(target["expr"])[0][0].keys(), target
    variables = [re.fullmatch(r"label_values\((.+), (\w+)\)", v["query"]) for v in dashboard["templating"]["list"][1:]]
    assert [query(variable[1])[0][0][variable[2]] for variable in variables] == ["n1", "default"]
    heaviest = max(query(targets[0]["expr"]), key=lambda series: series[1])
    assert heaviest[0] == {"namespace": "default", "pod": "hog"}


def test_a_limit_that_does_not_hold_is_in_the_status_an_event_and_an_alert(node, query):
    wait_for("the event", lambda: ("Warning", "LimitNotHolding") in node.cluster.events("hog"))
    status = node.agent.status()
    assert status["pods"]["default/hog"]["limitHolding"] is False
    assert any(line.startswith("default/hog: the bandwidth limit is not holding") for line in status["problems"])
    wait_until_equal(lambda: [labels["pod"] for labels, _ in query('ALERTS{alertname=~".*NotHolding"}')], ["hog"])


def test_every_rule_reads_series_that_exist(query):
    (group,) = ask("rules")["groups"]
    wait_until_equal(lambda: {rule["health"] for rule in ask("rules")["groups"][0]["rules"]}, {"ok"})
    selectors = set(re.findall(r"(?:cachelet_\w+|up)(?:{.*?})?", " ".join(rule["query"] for rule in group["rules"])))
    assert len(selectors) >= len(group["rules"])
    wait_until_equal(lambda: [selector for selector in selectors if not query(selector)], [])


def test_an_episode_of_the_guard_is_in_the_nodes_events(node):
    config = node.agent.config.path
    config.write_text(CONFIG.replace("900GB/s", "1kB/s"))
    wait_for("its start", lambda: ("Warning", "MemoryContended") in node.cluster.events("n1"))
    config.write_text(CONFIG)
    wait_for("its end", lambda: ("Normal", "MemoryContentionEnded") in node.cluster.events("n1"))


def test_a_deleted_pods_series_end(node, query):
    wait_for("its series", lambda: query('{pod="idle"}'))
    node.delete("idle")
    wait_until_equal(lambda: query('{pod="idle"}'), [])


def test_promtool_passes_the_metrics(node):
    wait_for("a verdict", lambda: any("limit_holding" in name for name in scrape(AGENT)))
    promtool("check", "metrics", stdin=get(AGENT)[0])


def test_promtool_passes_the_rules_and_each_has_a_test():
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("test", "rules", ALERT_TESTS)
    tests = yaml.safe_load(ALERT_TESTS.read_text())["tests"]
    tested = {case["alertname"] for test in tests for case in test["alert_rule_test"]}
    assert tested == {rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
