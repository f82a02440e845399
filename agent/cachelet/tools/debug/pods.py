"""Debug pods. Each is a process, a folder in a plain cgroup tree, and the calls that a runtime would make for it."""

import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cachelet.api.debug import DebugPodList, DebugPodStatus, ReportedPod
from cachelet.api.document import to_json
from cachelet.api.pod import PodStatus
from cachelet.api.status import NodeStatus
from cachelet.control.cgroups import Cgroups
from cachelet.errors import InputError, OperationError
from cachelet.pod import Pod
from cachelet.policy.document import nearest, quote
from cachelet.runtime.client import AgentClient
from cachelet.tools.debug import process, records
from cachelet.tools.debug.records import DebugPod
from cachelet.tools.query import read_status

QOS_FOLDERS = {"Guaranteed": "kubepods", "Burstable": "kubepods/burstable", "BestEffort": "kubepods/besteffort"}
MAX_THREADS = 1000
TIMEOUT = 10.0

_KEY = re.compile(r"[a-z0-9][a-z0-9-]{0,62}/[a-z0-9][a-z0-9.-]{0,252}")


def pod_key(name: str, namespace: str = "default") -> str:
    """Returns `NAMESPACE/NAME`, given that or a bare name."""
    key = name if "/" in name else f"{namespace}/{name}"
    if not _KEY.fullmatch(key):
        raise InputError(f"{quote(key)} is no pod's name; use [NAMESPACE/]NAME in lower-case letters, digits and '-'")
    return key


@dataclass(frozen=True)
class PodSpec:
    key: str
    annotations: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    qos: str = "Burstable"
    threads: int = 1
    load: float = 0.0  # the share of one core that it keeps busy


class DebugRuntime:
    """Acts as the container runtime towards one agent."""

    def __init__(self, client: AgentClient, socket: Path, detach: bool = True) -> None:
        """With `detach`, the pods keep running after this process has ended."""
        self.client, self._socket, self._detach = client, socket, detach

    def status(self) -> NodeStatus:
        return read_status(self.client)

    def pods(self) -> dict[str, DebugPod]:
        return records.read_all(self._socket)

    def find(self, key: str) -> DebugPod:
        pods = self.pods()
        if key not in pods:
            hint = nearest(key, pods) if pods else "start one with `cachelet debug start`"
            raise InputError(f"there is no debug pod {key}; {hint}")
        return pods[key]

    def describe_pods(self) -> DebugPodList:
        status, pods = self.status(), {}
        for key, each in self.pods().items():
            known = _status_of(each.pod, status) or PodStatus()
            annotations = dict(each.pod.annotations)
            pods[key] = DebugPodStatus(each.pod.uid, each.pid, each.running, annotations, known.state, known.group)
        return DebugPodList(pods)

    def pod_entry(self, key: str, pod: PodStatus) -> dict[str, Any]:
        """Returns the pod's entry in the status as the agent sends it, with the keys of any added hook."""
        sent = (entry for entry in self.client.status()["pods"].values() if entry["uid"] == pod.uid)
        return to_json(ReportedPod(key)) | next(sent, to_json(pod))

    def start(self, spec: PodSpec) -> PodStatus:
        """If the agent refuses the pod, nothing of it is left behind."""
        root = Path(self.status().cgroup_root)
        if spec.key in self.pods():
            raise InputError(f"the debug pod {spec.key} exists already; stop it first, or choose another name")
        uid, (namespace, name) = str(uuid.uuid4()), spec.key.split("/")
        parent = f"{QOS_FOLDERS[spec.qos]}/pod{uid}"
        pod = Pod(uid, namespace, name, spec.labels, spec.annotations, cgroup_parent=f"/{parent}")
        started = DebugPod(pod, root / parent / "main", pid=0)
        _check_plain_folder(root, started.cgroup)
        try:
            started.cgroup.mkdir(parents=True)
            self.client.run_sandbox(pod)
            self.client.create_container(pod)
            started = replace(started, pid=process.spawn(started.cgroup, spec.threads, spec.load, self._detach))
            (started.cgroup / "cgroup.procs").write_text(f"{started.pid}\n")
            records.save(self._socket, started)
            return self._start_container(pod)
        except BaseException:
            with suppress(OperationError, OSError):
                self.stop(started)
            raise

    def annotate(self, key: str, changes: Mapping[str, str | None]) -> PodStatus:
        """None removes an annotation. The hooks have no call for an edit, so it is sent as a container's restart."""
        before = self.find(key)
        merged = {name: value for name, value in {**before.pod.annotations, **changes}.items() if value is not None}
        pod = replace(before.pod, annotations=merged, started=True)
        status = self._start_container(pod)
        records.save(self._socket, replace(before, pod=pod))
        return status

    def stop(self, started: DebugPod) -> None:
        """The process and the files are removed first, so that they go even if the agent cannot be reached."""
        records.discard(self._socket, started)
        self.client.stop_sandbox(started.pod)
        self.wait(lambda status: _status_of(started.pod, status) is None)

    def stop_each(self, keys: Iterable[str]) -> Iterator[str]:
        """Yields each key once its pod has stopped. If the agent could not be told, that is raised at the end."""
        failure = None
        for each in [self.find(key) for key in dict.fromkeys(keys)]:
            try:
                self.stop(each)
            except OperationError as error:
                failure = error
            yield each.pod.key
        if failure:
            raise OperationError(f"the agent was not told: {failure}")

    def wait(self, condition: Callable[[NodeStatus], object], timeout: float = TIMEOUT) -> NodeStatus:
        """Returns the first status that meets the condition or, after the timeout, the last one."""
        deadline = time.monotonic() + timeout
        while not condition(status := self.status()) and time.monotonic() < deadline:
            time.sleep(0.02)
        return status

    def _start_container(self, pod: Pod) -> PodStatus:
        self.client.start_container(pod)
        found = _status_of(pod, self.wait(lambda status: _status_of(pod, status)))
        if found is None:
            raise OperationError(f"the agent has not dealt with {pod.key} after {TIMEOUT:g} s; look at its log")
        return found


def _status_of(pod: Pod, status: NodeStatus) -> PodStatus | None:
    return next((each for each in status.pods.values() if each.uid == pod.uid), None)


def _check_plain_folder(root: Path, cgroup: Path) -> None:
    existing = next(folder for folder in cgroup.parents if folder.exists())
    if not (Cgroups(root).is_plain_tree() and Cgroups(existing).is_plain_tree()):
        raise InputError(
            f"the agent reads the kernel's cgroups at {root}, and debug pods stay out of those; "
            "run an agent whose --cgroup-root is a plain folder"
        )
