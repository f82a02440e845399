"""Pods of real, sleeping threads in real cgroups, below a folder of the benchmark's own."""

import contextlib
import os
import subprocess
import sys
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_SLEEPER = """
import _thread, sys
_thread.stack_size(65536)
lock = _thread.allocate_lock()
lock.acquire()
for _ in range(int(sys.argv[1]) - 1):
    _thread.start_new_thread(lock.acquire, ())
print(flush=True)
lock.acquire()
"""
_REQUESTS = [{"cachelet.io/cache": f"{ways}ways", "cachelet.io/bandwidth": "50%"} for ways in range(2, 8)]


@dataclass(frozen=True)
class Pod:
    number: int
    uid: str
    folder: Path  # its container's cgroup

    @property
    def annotations(self) -> dict[str, str]:
        return Workload.annotations_of(self.number)

    def as_nri(self) -> dict[str, object]:
        name = f"pod-{self.number}"
        labels = {"app": "bench", "io.kubernetes.pod.name": name, "io.kubernetes.pod.uid": self.uid}
        kubelets = {"kubernetes.io/config.source": "api", "io.kubernetes.cri.sandbox-id": self.uid * 2}
        return {
            "id": self.uid,
            "uid": self.uid,
            "name": name,
            "namespace": "default",
            "labels": labels,
            "annotations": self.annotations | kubelets,
            "linux": {"cgroup_parent": f"/kubepods/burstable/pod{self.uid}"},
        }

    def add(self, pid: int) -> None:
        (self.folder / "cgroup.procs").write_text(str(pid))

    def remove(self) -> None:
        self.folder.rmdir()
        self.folder.parent.rmdir()


class Workload:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.processes: list[subprocess.Popen[bytes]] = []
        self._count = 0

    @staticmethod
    def annotations_of(number: int) -> dict[str, str]:
        return _REQUESTS[number % len(_REQUESTS)]

    def pod(self, threads: int = 0, uid: str = "") -> Pod:
        uid = uid or str(uuid.uuid4())
        pod = Pod(self._count, uid, self.root / f"kubepods/burstable/pod{uid}/main")
        self._count += 1
        pod.folder.mkdir(parents=True)
        if threads:
            pod.add(self.process(threads))
        return pod

    def process(self, threads: int) -> int:
        process = subprocess.Popen([sys.executable, "-IS", "-c", _SLEEPER, str(threads)], stdout=subprocess.PIPE)
        self.processes.append(process)
        assert process.stdout
        with process.stdout:
            process.stdout.readline()
        return process.pid

    def remove_from_pod(self, pid: int) -> None:
        """Take a process out of its pod."""
        (self.root / "cgroup.procs").write_text(str(pid))


@contextlib.contextmanager
def workload() -> Iterator[Workload]:
    top = Path("/sys/fs/cgroup")
    own = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    parent = top / "pids" / own["pids"].lstrip("/") if "pids" in own else top
    pods = Workload(parent / f"cachelet-bench-{os.getpid()}")
    pods.root.mkdir()
    try:
        yield pods
    finally:
        for process in pods.processes:
            process.kill()
        for process in pods.processes:
            process.wait()
        for folder, _, _ in os.walk(pods.root, topdown=False):
            os.rmdir(folder)
