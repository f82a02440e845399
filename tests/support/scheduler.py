"""The real kube-scheduler and API server, the extender, and agents on simulated nodes. For tests marked `isolated`.

There is no kubelet, so a bound pod never starts.
"""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from prometheus_client.parser import text_string_to_metric_families

from cachelet.kube.api import Api, ApiError, path_of
from tests.support.agent import Agent
from tests.support.cluster import HOME, KUBECONFIG, Cluster, pod_manifest
from tests.support.logs import show_on_failure
from tests.support.waiting import wait_for

URL = "http://127.0.0.1:8888"
OURS = "cachelet.io/v1alpha1"
PODS = path_of("v1", "pods", namespace="default")
EXTENDER = {
    "urlPrefix": URL,
    **{f"{verb}Verb": verb for verb in ("filter", "prioritize", "bind", "preempt")},
    "weight": 5,
    "nodeCacheCapable": True,
    "ignorable": False,
    "httpTimeout": "30s",
}


def asking(**values: str) -> dict[str, str]:
    """`asking(cache="3ways", exclusive="true")`"""
    return {f"cachelet.io/{key.rstrip('_').replace('_', '-')}": value for key, value in values.items()}


def call(path: str, body: object = None) -> tuple[int, str]:
    """The status is 0 if nothing listens."""
    try:
        with urllib.request.urlopen(URL + path, None if body is None else json.dumps(body).encode(), 60) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


class Extender:
    def __init__(self, config: str | None = None, kubeconfig: Path = KUBECONFIG, path: Path | None = None) -> None:
        """`config` is YAML, without `apiVersion` and `kind`. `path` is a folder to import plugins from."""
        self.log = HOME / "extender.log"
        self._arguments = ["--kubeconfig", kubeconfig]
        self._environment = os.environ | ({"PYTHONPATH": str(path)} if path else {})
        self.process: subprocess.Popen[bytes] | None = None
        if config is not None:
            (HOME / "extender.yaml").write_text(f"apiVersion: {OURS}\nkind: SchedulerConfig\n{config}\n")
            self._arguments += ["--config", HOME / "extender.yaml"]

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self, wait: bool = True) -> None:
        show_on_failure(self.log)
        with self.log.open("ab") as log:
            command = [sys.executable, "-m", "cachelet", "scheduler", *self._arguments]
            self.process = process = subprocess.Popen(command, stdout=log, stderr=log, env=self._environment)
        if wait:
            wait_for("the extender to be ready", lambda: process.poll() is not None or call("/readyz")[0] == 200)
            assert process.poll() is None, self.log.read_text()

    def kill(self) -> None:
        if process := self.process:
            process.kill()
            process.wait()
            self.process = None

    def metric(self, name: str, **labels: str) -> float:
        samples = (
            sample for family in text_string_to_metric_families(call("/metrics")[1]) for sample in family.samples
        )
        return sum(
            sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()
        )


class Fleet:
    """As a context manager: a cluster whose scheduler calls the extender, which is for the test to start."""

    def __init__(self) -> None:
        self.cluster = Cluster([EXTENDER])
        self.agents: dict[str, Agent] = {}
        self._running = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as starting:
            starting.enter_context(self.cluster)
            self.cluster.kill("kube-controller-manager")  # it would taint nodes that have no kubelet
            self.cluster.install_crds()
            self.api = Api(KUBECONFIG)
            self._running = starting.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def add_node(self, name: str, profile: str = "", config: str = "", labels: dict[str, str] | None = None) -> None:
        """With a profile, it gets an agent on that simulated hardware."""
        capacity = {"cpu": "64", "memory": "256Gi", "pods": "250"}
        status = {"capacity": capacity, "allocatable": capacity, "conditions": [{"type": "Ready", "status": "True"}]}
        metadata = {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}}
        self.api.create(path_of("v1", "nodes"), {"metadata": metadata, "status": status})
        if profile:
            (folder := HOME / name).mkdir(exist_ok=True)
            (folder / "cgroup").mkdir(exist_ok=True)
            flags = ("--simulate", profile, "--kubeconfig", KUBECONFIG, "--node-name", name)
            agent = Agent(folder, *flags, "--cgroup-root", folder / "cgroup", config=config)
            self.agents[name] = self._running.enter_context(agent)
            wait_for("its ResctrlNode", lambda: (self.get(OURS, "resctrlnodes", name) or {}).get("status"))
        self.api.patch(path_of("v1", "nodes", name), {"spec": {"taints": None}})

    def remove_node(self, name: str) -> None:
        if agent := self.agents.pop(name, None):
            agent.kill()
            self.api.delete(path_of(OURS, "resctrlnodes", name))
        self.api.delete(path_of("v1", "nodes", name))

    def get(self, api_version: str, plural: str, name: str, namespace: str = "") -> dict | None:
        try:
            return self.api.get(path_of(api_version, plural, name, namespace))
        except ApiError as error:
            if error.status != 404:
                raise
        return None

    def add_pod(self, name: str, annotations: dict | None = None, labels: dict | None = None, **spec: object) -> dict:
        manifest = pod_manifest(name, annotations, **spec)
        manifest["metadata"]["labels"] = labels or {}
        return self.api.create(PODS, manifest)

    def delete_pod(self, name: str) -> None:
        self.api.delete(f"{PODS}/{name}", {"gracePeriodSeconds": 0})

    def clear(self) -> None:
        """Delete the pods, reservations and events, and wait until the agents say so."""
        self.api.delete(PODS, {"gracePeriodSeconds": 0})
        self.api.delete(path_of(OURS, "cachereservations"))
        self.api.delete(path_of("v1", "events", namespace="default"))
        for name in self.agents:
            wait_for(f"{name} to be empty", lambda name=name: not self.groups(name))

    def groups(self, node: str) -> dict[str, dict]:
        """The control groups that its agent reports, but for the static ones."""
        groups = self.get(OURS, "resctrlnodes", node)["status"]["groups"]
        return {group["name"]: group for group in groups if group["kind"] in ("shared", "pod", "exclusive", "reserved")}

    def placements(self) -> dict[str, str]:
        """Each pod's node, or nothing."""
        return {pod["metadata"]["name"]: pod["spec"].get("nodeName", "") for pod in self.api.get(PODS)["items"]}

    def node_of(self, pod: str) -> str:
        """Waits until it is bound."""
        return wait_for(f"{pod} to be bound", lambda: self.api.get(f"{PODS}/{pod}")["spec"].get("nodeName"))

    def why_pending(self, pod: str) -> str:
        """The message of its condition PodScheduled=False, if it has one."""
        conditions = self.api.get(f"{PODS}/{pod}")["status"].get("conditions", ())
        return next((c["message"] for c in conditions if (c["type"], c["status"]) == ("PodScheduled", "False")), "")

    def events(self, name: str, component: str = "cachelet-scheduler") -> list[tuple[str, str]]:
        """The reason and message of each that this component wrote about an object."""
        found = self.api.get(path_of("v1", "events", namespace="default"), fieldSelector=f"involvedObject.name={name}")
        return [(e["reason"], e["message"]) for e in found["items"] if e["reportingComponent"] == component]
