"""A pod of real processes in a real cgroup, with no runtime, for tests that make the runtime proxy's calls."""

import subprocess
import sys
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from cachelet.pod import Pod
from cachelet.runtime.client import AgentClient
from tests.support.places import inside

THREADS = 4  # in each container

_WORKLOAD = f"""
import _thread, time
for _ in range({THREADS - 1}):
    _thread.start_new_thread(time.sleep, (3600,))
print(flush=True)
time.sleep(3600)
"""


class CgroupPod:
    """As a context manager, its processes and cgroups are gone afterwards."""

    def __init__(self, name: str, annotations: Mapping[str, str] | None = None) -> None:
        assert inside(), "real cgroups need a test marked `isolated` or `vm`"
        self.uid = str(uuid.uuid4())
        self.key = f"default/{name}"
        self.cgroup_parent = f"/kubepods/burstable/pod{self.uid}"
        self.pod = Pod(
            uid=self.uid,
            namespace="default",
            name=name,
            annotations=dict(annotations or {}),
            cgroup_parent=self.cgroup_parent,
        )
        # cgroup v1 has a hierarchy for each controller, and a runtime joins them all. A cpuset would need CPUs.
        top = Path("/sys/fs/cgroup")
        hierarchies = (
            [top] if (top / "cgroup.procs").exists() else {p.resolve() for p in top.iterdir()} - {top / "cpuset"}
        )
        self._folders = [hierarchy / self.cgroup_parent.lstrip("/") for hierarchy in hierarchies]
        self._containers: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        for folder in self._folders:
            folder.mkdir(parents=True)
        return self

    def __exit__(self, *_: object) -> None:
        self.vanish()

    def start(self, proxy: AgentClient) -> None:
        proxy.run_sandbox(self.pod)
        self.add_container(proxy, "main")

    def add_container(self, proxy: AgentClient, name: str) -> None:
        proxy.create_container(self.pod, name)
        process = subprocess.Popen([sys.executable, "-IS", "-c", _WORKLOAD], stdout=subprocess.PIPE)
        self._containers[name] = process
        assert process.stdout
        with process.stdout:
            process.stdout.readline()
        for folder in self._folders:
            (folder / name).mkdir()
            (folder / name / "cgroup.procs").write_text(str(process.pid))
        proxy.start_container(self.pod, name)

    def stop(self, proxy: AgentClient) -> None:
        """As under kubelet, the pod's cgroup outlasts the stop hook."""
        self._end_containers()
        proxy.stop_sandbox(self.pod)

    def vanish(self) -> None:
        """Ends the pod without telling the agent."""
        self._end_containers()
        for folder in self._folders:
            if folder.exists():
                folder.rmdir()

    def _end_containers(self) -> None:
        while self._containers:
            name, process = self._containers.popitem()
            process.kill()
            process.wait()
            for folder in self._folders:
                (folder / name).rmdir()
