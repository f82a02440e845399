"""A real containerd with NRI on, driven over CRI as kubelet drives it."""

import json
import os
import shutil
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import grpc

from tests.support.cri import Cri
from tests.support.logs import show_on_failure
from tests.support.paths import LAB
from tests.support.places import inside
from tests.support.waiting import wait_for

SOCKET = Path("/run/containerd/containerd.sock")
NRI_SOCKET = Path("/var/run/nri/nri.sock")
IMAGE = "localhost/busybox:1"
OLD_RUNC = "old-runc"  # the runtime handler for runc 1.1; the default one is runc 1.4
CRUN = "crun"  # the runtime handler for crun 1.21
SYSTEMD_DRIVER = "systemd-driver"  # the runtime handler that has systemd make the cgroups, so that must be pid 1
VERSIONS = {"1.7": "containerd-1", "2.1": "containerd-2"}

_HOME = Path("/run/containerd-lab")
_BRIDGE = {
    "type": "bridge",
    "bridge": "cni0",
    "isGateway": True,
    "ipMasq": False,
}
_IPV4 = {"type": "host-local", "ranges": [[{"subnet": "10.88.0.0/16"}]], "routes": [{"dst": "0.0.0.0/0"}]}
_IPV6 = {"type": "host-local", "ranges": [[{"subnet": "fd00:88::/64"}]], "routes": [{"dst": "::/0"}]}
_CONFIG = f"""version = 2
root = "{_HOME}/root"
[plugins."io.containerd.internal.v1.opt"]
  path = "{_HOME}/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:1"
  restrict_oom_score_adj = true  # without CAP_SYS_RESOURCE no sandbox starts otherwise
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "{LAB}/tools/usr/lib/cni"
    conf_dir = "{_HOME}/cni"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
    runtime_type = "io.containerd.runc.v2"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
    BinaryName = "{LAB}/runc/bin/runc"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.{OLD_RUNC}]
    runtime_type = "io.containerd.runc.v2"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.{OLD_RUNC}.options]
    BinaryName = "{LAB}/runc-1.1/usr/sbin/runc"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.{CRUN}]
    runtime_type = "io.containerd.runc.v2"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.{CRUN}.options]
    BinaryName = "{LAB}/crun-trixie/crun"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.{SYSTEMD_DRIVER}]
    runtime_type = "io.containerd.runc.v2"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.{SYSTEMD_DRIVER}.options]
    BinaryName = "{LAB}/runc/bin/runc"
    SystemdCgroup = true
[plugins."io.containerd.nri.v1.nri"]
  disable = false
"""


@dataclass(frozen=True)
class Pod:
    name: str
    namespace: str
    uid: str
    sandbox: str
    config: dict[str, Any] = field(compare=False, repr=False)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def cgroup_parent(self) -> str:
        return self.config["linux"]["cgroup_parent"]


class Containerd:
    """As a context manager: running, with the busybox image loaded."""

    def __init__(self, version: str = "2.1", ipv6: bool = False) -> None:
        assert inside(), "containerd needs a test marked `isolated` or `vm`"
        self._bin = LAB / VERSIONS[version] / "usr/bin"
        self._bridge = _BRIDGE | {"ipam": _IPV6 if ipv6 else _IPV4}
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        (_HOME / "cni").mkdir(parents=True)
        network = {"cniVersion": "1.0.0", "name": "lab", "plugins": [self._bridge]}
        (_HOME / "cni/10.conflist").write_text(json.dumps(network))
        self.start()
        load = [self._bin / "ctr", "-n", "k8s.io", "images", "import", LAB / "busybox.tar"]
        subprocess.run(load, check=True, stdout=subprocess.DEVNULL)
        wait_for("both images", lambda: sum(len(i.repo_tags) for i in self.cri.call("ListImages").images) >= 2)
        return self

    def __exit__(self, *_: object) -> None:
        self.remove_all_pods()
        self.stop()
        shutil.rmtree(_HOME, ignore_errors=True)

    def start(self, more_config: str = "") -> None:
        (_HOME / "config.toml").write_text(_CONFIG + more_config)
        show_on_failure(_HOME / "containerd.log")
        with (_HOME / "containerd.log").open("a") as log:
            self._process = subprocess.Popen(
                [self._bin / "containerd", "--config", _HOME / "config.toml", "--log-level", "warn"],
                stderr=log,
                env=os.environ | {"PATH": f"{self._bin}:{os.environ['PATH']}"},
            )
        wait_for("containerd's socket", SOCKET.exists)
        self.cri = Cri(SOCKET)
        wait_for("containerd to serve CRI", self._answers)

    def stop(self) -> None:
        """Containers keep running."""
        assert self._process
        self.cri.close()
        self._process.terminate()
        self._process.wait()
        self._process = None
        SOCKET.unlink(missing_ok=True)

    def _answers(self) -> bool:
        try:
            self.cri.call("ListPodSandbox")
        except grpc.RpcError:
            return False
        return True

    def run_pod(
        self,
        name: str,
        annotations: Mapping[str, str] | None = None,
        *,
        namespace: str = "default",
        labels: Mapping[str, str] | None = None,
        host_network: bool = True,
        handler: str = "",
        host_pid: bool = False,
    ) -> Pod:
        """Start a sandbox. The VM's kernel has no veth, so there it must be on the host's network."""
        uid = str(uuid.uuid4())
        in_slice = f"/kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice"
        namespaces = {"network": "NODE" if host_network else "POD", "pid": "NODE" if host_pid else "CONTAINER"}
        config = {
            "metadata": {"name": name, "uid": uid, "namespace": namespace},
            "annotations": annotations,
            "labels": labels,
            "hostname": "" if host_network else name,
            "log_directory": f"{_HOME}/pods/{uid}",
            "linux": {
                "cgroup_parent": in_slice if handler == SYSTEMD_DRIVER else f"/kubepods/burstable/pod{uid}",
                "security_context": {"namespace_options": namespaces},
            },
        }
        sandbox = self.cri.call("RunPodSandbox", config=config, runtime_handler=handler).pod_sandbox_id
        return Pod(name, namespace, uid, sandbox, config)

    def run_container(
        self,
        pod: Pod,
        command: Sequence[str] = ("sleep", "3600"),
        name: str = "main",
        mounts: Mapping[str, Path] = {},
        resources: Mapping[str, object] | None = None,
    ) -> str:
        config = {
            "metadata": {"name": name},
            "image": {"image": IMAGE},
            "command": command,
            "mounts": [{"container_path": path, "host_path": str(source)} for path, source in mounts.items()],
            "log_path": f"{name}.log",
            "linux": {"security_context": pod.config["linux"]["security_context"], "resources": resources},
        }
        created = self.cri.call("CreateContainer", pod_sandbox_id=pod.sandbox, config=config, sandbox_config=pod.config)
        self.cri.call("StartContainer", container_id=created.container_id)
        return created.container_id

    def output(self, container: str) -> list[str]:
        """The lines that a container has printed."""
        log = Path(self.cri.call("ContainerStatus", container_id=container).status.log_path)
        return [line.split(" ", 3)[3] for line in log.read_text().split("\n")[:-1]]  # after time, stream and tag

    def exec(self, container: str, *command: str) -> str:
        """What `kubectl exec` and exec probes do."""
        return self.cri.call("ExecSync", container_id=container, cmd=command, timeout=100).stdout.decode()

    def pid(self, container: str) -> int:
        return json.loads(self.cri.call("ContainerStatus", container_id=container, verbose=True).info["info"])["pid"]

    def stop_container(self, container: str) -> None:
        self.cri.call("StopContainer", container_id=container)

    def stop_pod(self, pod: Pod) -> None:
        self.cri.call("StopPodSandbox", pod_sandbox_id=pod.sandbox)

    def remove_pod(self, pod: Pod) -> None:
        self._remove(pod.sandbox)

    def remove_all_pods(self) -> None:
        if self._process is None:
            self.start()
        for sandbox in self.cri.call("ListPodSandbox").items:
            self._remove(sandbox.id)

    def _remove(self, sandbox: str) -> None:
        self.cri.call("StopPodSandbox", pod_sandbox_id=sandbox)
        self.cri.call("RemovePodSandbox", pod_sandbox_id=sandbox)
