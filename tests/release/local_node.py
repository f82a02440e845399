"""A node without Kubernetes. Its pods are real processes in a plain cgroup tree, reported through the gRPC hooks."""

import shutil
import subprocess
import uuid
from contextlib import ExitStack, contextmanager

from tests.release.daemons import GrpcClient, free_address, running
from tests.support.waiting import wait_for

# AMD meters a whole group's bandwidth, so a pod with a bandwidth limit gets a group of its own there.
PROFILE = "amd"
CONFIG = """\
apiVersion: cachelet.io/v1alpha1
kind: AgentConfig
classes:
  gold: {cache: 50-100%}
  batch: {cache: 0-30%, bandwidth: 30%}
default: {cache: 75%}
exclusive: {max: 50%}
namespaces:
  - {match: [ci], ceiling: {cache: 50%}}
"""


def exclusive(ways):
    return {"cachelet.io/cache": f"{ways}ways", "cachelet.io/exclusive": "true"}


# The pods start in this order, which is neither that of their names nor that of their sizes.
PODS = {
    "default/shared-small": {"cachelet.io/cache": "3ways"},
    "default/shared-a": {"cachelet.io/cache": "25%"},
    "default/shared-b": {"cachelet.io/cache": "4ways"},
    "default/koordinator": {"node.koordinator.sh/resctrl": '{"llc": {"schemata": {"range": [0, 25]}}}'},
    "default/exclusive-b": exclusive(1),
    "default/exclusive-a": exclusive(2),
    "default/private": {"cachelet.io/bandwidth": "2GB/s"},
    "default/gold": {"cachelet.io/class": "gold"},
    "default/plain": {},
    "default/invalid": {"cachelet.io/cache": "plenty"},
    "ci/capped": {},
    "ci/greedy": {"cachelet.io/cache": "100%"},
}


def uid_of(pod):
    return str(uuid.uuid5(uuid.NAMESPACE_URL, pod))


def has_placed(status, pods):
    """Whether the agent has dealt with these pods, and waits for no other."""
    entries = [status["pods"].get(pod) for pod in pods]
    placed = all(entry and entry["reason"] != "Held" for entry in entries)
    return placed and not status["held"] and not status["pending"]


class LocalNode:
    """As a context manager, it ends the pods' processes afterwards."""

    def __init__(self, release, folder, resctrl):
        self.folder, self.resctrl = folder, resctrl
        self.socket, self.cgroups, self.config = folder / "cachelet.sock", folder / "cgroup", folder / "config.yaml"
        self.default_group_file = folder / "cachelet.default-group.json"
        self.client = GrpcClient(release, self.socket)
        self.metrics_address = free_address()
        self.processes = {}
        self._running = ExitStack()
        self.cgroups.mkdir()
        self.config.write_text(CONFIG)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._running.close()

    @contextmanager
    def agent(self, version, sweep_interval=300):
        arguments = [
            *("-m", "cachelet", "run", "--config", self.config, "--resctrl-root", self.resctrl),
            *("--cgroup-root", self.cgroups, "--socket", self.socket, "--nri-socket", "", "--exec-events", "none"),
            *("--metrics-address", self.metrics_address, "--sweep-interval", sweep_interval),
        ]
        with running(arguments, version.environment(), self.folder / "agent.log", self.client.answers):
            yield

    def cgroup_of(self, pod):
        return self.cgroups / f"kubepods/burstable/pod{uid_of(pod)}"

    def _identify(self, pod):
        namespace, name = pod.split("/")
        parent = f"/{self.cgroup_of(pod).relative_to(self.cgroups)}"
        return {"name": name, "namespace": namespace, "uid": uid_of(pod)}, parent

    def start_pod(self, pod, annotations):
        meta, parent = self._identify(pod)
        (container := self.cgroup_of(pod) / "main").mkdir(parents=True)
        self.client.hook("PreRunPodSandboxHook", pod_meta=meta, annotations=annotations, cgroup_parent=parent)
        process = self._running.enter_context(subprocess.Popen(["sleep", "3600"]))
        self._running.callback(process.kill)
        self.processes[pod] = process
        (container / "cgroup.procs").write_text(f"{process.pid}\n")
        self.report_pod(pod, annotations)

    def report_pod(self, pod, annotations):
        """The hooks cannot list pods, so a restarted agent learns of one when it starts a container."""
        meta, parent = self._identify(pod)
        request = {"pod_meta": meta, "pod_annotations": annotations, "pod_cgroup_parent": parent}
        for hook in ("PreCreateContainerHook", "PreStartContainerHook", "PostStartContainerHook"):
            self.client.hook(hook, container_meta={"name": "main"}, **request)

    def stop_pod(self, pod):
        meta, parent = self._identify(pod)
        process = self.processes.pop(pod)
        process.kill()
        process.wait()
        shutil.rmtree(self.cgroup_of(pod))
        self.client.hook("PostStopPodSandboxHook", pod_meta=meta, cgroup_parent=parent)
        wait_for(f"{pod} to go", lambda: pod not in self.client.status()["pods"])

    def start_pods(self):
        """The first pod leaves again, so that an agent that numbered the shared groups afresh would move pods."""
        for pod, annotations in {"default/gone": {"cachelet.io/cache": "5ways"}, **PODS}.items():
            self.start_pod(pod, annotations)
            wait_for(f"{pod} to be placed", lambda pod=pod: has_placed(self.client.status(), [pod]))
        self.stop_pod("default/gone")
        wait_for("its group to go", lambda: not (self.resctrl / "cachelet-shared-1").exists())

    def cleanup(self, version, *arguments):
        paths = ("--resctrl-root", self.resctrl, "--socket", self.socket, "--proxy-dir", self.folder / "proxy")
        return version.cachelet("cleanup", *paths, "--keep-network", *arguments)
