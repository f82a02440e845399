"""Pods that we run ourselves: a process, a folder in a plain cgroup tree, and the calls that a runtime would make."""

import json
import re
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from cachelet.control.cgroups import Cgroups
from cachelet.errors import InputError, OperationError
from cachelet.files import replace_text
from cachelet.pod import Pod
from cachelet.policy.document import nearest, quote
from cachelet.runtime.client import AgentClient
from cachelet.tools.debug import process

Document = dict[str, Any]

QOS_FOLDERS = {"Guaranteed": "kubepods", "Burstable": "kubepods/burstable", "BestEffort": "kubepods/besteffort"}
MAX_THREADS = 1000
TIMEOUT = 10.0

_KEY = re.compile(r"[a-z0-9][a-z0-9-]{0,62}/[a-z0-9][a-z0-9.-]{0,252}")


def pod_key(name: str, namespace: str = "default") -> str:
    """`NAMESPACE/NAME`, from that or a bare name."""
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


@dataclass(frozen=True)
class DebugPod:
    pod: Pod
    cgroup: Path  # of its one container
    pid: int

    @property
    def running(self) -> bool:
        return process.is_running(self.pid, self.cgroup)


class DebugRuntime:
    """Its records lie beside the daemon's socket, so that a later command finds the pods even if the daemon is gone."""

    def __init__(self, client: AgentClient, socket: Path, outlive: bool = True) -> None:
        """Without `outlive`, the processes end with ours."""
        self.client, self._socket, self._outlive = client, socket, outlive

    def pods(self) -> dict[str, DebugPod]:
        return read_records(self._socket)

    def find(self, key: str) -> DebugPod:
        pods = self.pods()
        if key not in pods:
            hint = nearest(key, pods) if pods else "start one with `cachelet debug start`"
            raise InputError(f"there is no debug pod {key}; {hint}")
        return pods[key]

    def start(self, spec: PodSpec) -> Document:
        """Returns the pod's entry in the status. A pod that is refused leaves nothing behind."""
        root = Path(self.client.status()["cgroupRoot"])
        if spec.key in self.pods():
            raise InputError(f"the debug pod {spec.key} exists already; stop it first, or choose another name")
        uid, (namespace, name) = str(uuid.uuid4()), spec.key.split("/")
        parent = f"{QOS_FOLDERS[spec.qos]}/pod{uid}"
        pod = Pod(uid, namespace, name, spec.labels, spec.annotations, cgroup_parent=f"/{parent}")
        started = DebugPod(pod, root / parent / "main", pid=0)
        _check_plain(root, started.cgroup)
        try:
            started.cgroup.mkdir(parents=True)
            self.client.run_sandbox(pod)
            self.client.create_container(pod)
            started = replace(started, pid=process.spawn(started.cgroup, spec.threads, spec.load, self._outlive))
            (started.cgroup / "cgroup.procs").write_text(f"{started.pid}\n")
            self._save(started)
            return self._report(pod)
        except BaseException:
            with suppress(OperationError, OSError):
                self.stop(started)
            raise

    def annotate(self, key: str, changes: Mapping[str, str | None]) -> Document:
        """None removes an annotation. The hooks have no call for an edit, so it comes with a container's restart."""
        before = self.find(key)
        merged = {name: value for name, value in {**before.pod.annotations, **changes}.items() if value is not None}
        pod = replace(before.pod, annotations=merged, started=True)
        entry = self._report(pod)
        self._save(replace(before, pod=pod))
        return entry

    def stop(self, started: DebugPod) -> None:
        """The process and the files go first, so they go even if the daemon cannot be told."""
        discard(self._socket, started)
        self.client.stop_sandbox(started.pod)
        self.wait(lambda status: _entry(status, started.pod) is None)

    def wait(self, holds: Callable[[Document], object], timeout: float = TIMEOUT) -> Document:
        """The first status for which something holds, or else the last one."""
        deadline = time.monotonic() + timeout
        while not holds(status := self.client.status()) and time.monotonic() < deadline:
            time.sleep(0.02)
        return status

    def _report(self, pod: Pod) -> Document:
        self.client.start_container(pod)
        entry = _entry(self.wait(lambda status: _entry(status, pod)), pod)
        if entry is None:
            raise OperationError(f"the daemon has not dealt with {pod.key} after {TIMEOUT:g} s; look at its log")
        return entry

    def _save(self, started: DebugPod) -> None:
        _records(self._socket).mkdir(mode=0o700, exist_ok=True)
        replace_text(_record(self._socket, started), json.dumps(asdict(started), default=str))


def read_records(socket: Path) -> dict[str, DebugPod]:
    found = [_read_record(path) for path in _records(socket).glob("*.json")]
    return {each.pod.key: each for each in sorted(found, key=lambda each: each.pod.key)}


def discard(socket: Path, started: DebugPod) -> None:
    """End a pod's process and remove its files, without a word to the daemon."""
    process.end(started.pid, started.cgroup)
    (started.cgroup / "cgroup.procs").unlink(missing_ok=True)
    _record(socket, started).unlink(missing_ok=True)
    for folder in (started.cgroup, started.cgroup.parent, _records(socket)):
        with suppress(OSError):
            folder.rmdir()


def _records(socket: Path) -> Path:
    return Path(f"{socket}.pods")


def _record(socket: Path, started: DebugPod) -> Path:
    return _records(socket) / f"{started.pod.uid}.json"


def _entry(status: Document, pod: Pod) -> Document | None:
    return next((entry for entry in status["pods"].values() if entry["uid"] == pod.uid), None)


def _read_record(path: Path) -> DebugPod:
    try:
        record = json.loads(path.read_bytes())
        return DebugPod(Pod(**record["pod"]), Path(record["cgroup"]), int(record["pid"]))
    except (ValueError, LookupError, TypeError) as error:
        raise OperationError(f"{path} is not the record of a debug pod; remove it") from error


def _check_plain(root: Path, cgroup: Path) -> None:
    existing = next(folder for folder in cgroup.parents if folder.exists())
    if not (Cgroups(root).is_plain_tree() and Cgroups(existing).is_plain_tree()):
        raise InputError(
            f"the daemon reads the kernel's cgroups at {root}, and debug pods stay out of those; "
            "run a daemon whose --cgroup-root is a plain folder"
        )
