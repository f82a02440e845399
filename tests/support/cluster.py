"""A real Kubernetes control plane with its scheduler, and optionally a kubelet. For tests marked `isolated`."""

import json
import secrets
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from tests.support import containerd
from tests.support.logs import show_on_failure
from tests.support.needs import need
from tests.support.paths import KUBERNETES, ROOT
from tests.support.places import inside
from tests.support.waiting import wait_for

HOME = Path("/run/kubernetes-lab")
KUBECONFIG = HOME / "kubeconfig"
STATIC_PODS = HOME / "manifests"
NODE = "node1"
ADDRESS = "10.99.0.1"  # the API server and kubelet refuse loopback; this one lives on a private veth
SERVICE_ADDRESS = "10.96.0.1"  # where pods look for the API server. There is no kube-proxy, so it listens there
GATE = {"readinessGates": [{"conditionType": "cachelet.io/Applied"}]}  # for a pod's spec


class Network(NamedTuple):
    node: str
    service: str
    prefix_length: int


IPV4 = Network(ADDRESS, SERVICE_ADDRESS, 24)
IPV6 = Network("fd00:99::1", "fd00:96::1", 112)

_BIN = KUBERNETES / "bin"
# The API server has OpenShift's check of owner references, and GKE's rule that a pod of a critical class needs a quota.
_CRITICAL = {
    "scopeName": "PriorityClass",
    "operator": "In",
    "values": ["system-node-critical", "system-cluster-critical"],
}
_QUOTA = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "ResourceQuotaConfiguration",
    "limitedResources": [{"resource": "pods", "matchScopes": [_CRITICAL]}],
}
_ADMISSION = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "AdmissionConfiguration",
    "plugins": [{"name": "ResourceQuota", "configuration": _QUOTA}],
}
_COMMANDS = {
    "etcd": "--data-dir=etcd --unsafe-no-fsync",
    "kube-apiserver": """
        --etcd-servers=http://127.0.0.1:2379 --advertise-address={node} --secure-port=443 --allow-privileged
        --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv --authorization-mode=RBAC
        --service-account-key-file=sa.key --service-account-signing-key-file=sa.key
        --service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range={service}/{prefix_length}
        --kubelet-preferred-address-types=InternalIP --admission-control-config-file=admission.json
        --enable-admission-plugins=OwnerReferencesPermissionEnforcement""",
    "kube-scheduler": "--config=scheduler.json --secure-port=0",
    "kube-controller-manager": """
        --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --flex-volume-plugin-dir=volume-plugins
        --service-account-private-key-file=sa.key --root-ca-file=tls.crt""",
    "kubelet": "--config=kubelet.json --kubeconfig=kubeconfig --node-ip={node}",
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": f"unix://{containerd.SOCKET}",
    "cgroupDriver": "cgroupfs",
    "staticPodPath": str(STATIC_PODS),
    "failSwapOn": False,
    "failCgroupV1": False,
    "oomScoreAdj": 0,
    "makeIPTablesUtilChains": False,
    "resolvConf": "",
    "volumePluginDir": f"{HOME}/volume-plugins",
    "localStorageCapacityIsolation": False,
    "evictionHard": {"memory.available": "10Mi"},
    "imageGCHighThresholdPercent": 100,
    "imageGCLowThresholdPercent": 99,
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
}
# kubelet insists on these values. It is shown private files that hold them, so it writes nothing.
_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def _run(command: str) -> None:
    subprocess.run(command.split(), cwd=HOME, check=True, capture_output=True)


def _write_credentials(network: Network) -> None:
    _run("openssl genrsa -out sa.key 2048")
    _run(
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=lab -days 2"
        f" -addext subjectAltName=IP:127.0.0.1,IP:{network.node},IP:{network.service}"
    )
    token = secrets.token_hex(12)
    (HOME / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    write_kubeconfig(KUBECONFIG, {"token": token})


def write_kubeconfig(path: Path, user: Mapping[str, str], port: int = 443) -> Path:
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": f"{HOME}/tls.crt"}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": server}],
        "users": [{"name": "user", "user": user}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "user"}}],
    }
    path.write_text(json.dumps(kubeconfig))
    return path


class Cluster:
    """As a context manager: a control plane that is ready for pods. There can be one in a module."""

    def __init__(self, extenders: Sequence[Mapping[str, object]] = (), network: Network = IPV4) -> None:
        assert inside(), "a cluster needs a test marked `isolated`"
        need((_BIN / "kubelet").exists(), "needs Kubernetes: run `make lab`")
        self._network = network
        self._scheduler = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": "kubeconfig"},
            "leaderElection": {"leaderElect": False},
            "percentageOfNodesToScore": 100,
            "extenders": extenders,
        }
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        HOME.mkdir()
        _run("ip link add eth0 type veth peer name eth1")
        _run(f"ip address add {self._network.node}/{self._network.prefix_length} dev eth0")
        _run(f"ip address add {self._network.service} dev lo")
        _run("ip link set eth0 up")
        _run("ip link set eth1 up")
        _write_credentials(self._network)
        (HOME / "admission.json").write_text(json.dumps(_ADMISSION))
        (HOME / "scheduler.json").write_text(json.dumps(self._scheduler))
        self.start("etcd")
        self.start_api_server()
        self.start("kube-scheduler")
        self.start("kube-controller-manager")
        wait_for("the default ServiceAccount", lambda: self.get("serviceaccount", "default"))
        return self

    def __exit__(self, *_: object) -> None:
        for component in reversed(list(self._processes)):
            self.kill(component)

    def start(self, component: str) -> None:
        show_on_failure(HOME / f"{component}.log")
        with (HOME / f"{component}.log").open("a") as log:
            command = [_BIN / component, *_COMMANDS[component].format(**self._network._asdict()).split()]
            self._processes[component] = subprocess.Popen(command, cwd=HOME, stdout=log, stderr=log)

    def kill(self, component: str) -> None:
        process = self._processes.pop(component)
        process.kill()
        process.wait()

    def start_api_server(self) -> None:
        self.start("kube-apiserver")
        wait_for("the API server", lambda: self.kubectl("get", "--raw", "/readyz", check=False) == "ok", 120)

    def back_up_etcd(self) -> None:
        self._restart_around(lambda: shutil.copytree(HOME / "etcd", HOME / "backup"))

    def restore_etcd(self, while_down: Callable[[], object]) -> None:
        """The revision goes back too, as it does unless the operator passes --bump-revision."""

        def restore() -> None:
            shutil.rmtree(HOME / "etcd")
            (HOME / "backup").rename(HOME / "etcd")
            while_down()

        self._restart_around(restore)

    def _restart_around(self, step: Callable[[], object]) -> None:
        self.kill("kube-apiserver")
        self.kill("etcd")
        step()
        self.start("etcd")
        self.start_api_server()

    def start_kubelet(self, **config: object) -> None:
        """Join this machine as NODE. A `Containerd` must be running. Arguments are keys of kubelet's config."""
        STATIC_PODS.mkdir()
        (HOME / "kubelet.json").write_text(json.dumps(_KUBELET | config))
        for name, value in _SYSCTLS.items():
            private = HOME / name.replace("/", "_")
            private.write_text(f"{value}\n")
            _run(f"mount --bind {private} /proc/sys/{name}")
        self.start("kubelet")
        wait_for("the node to be ready", lambda: " Ready" in self.kubectl("get", "nodes"), 120)

    def kubectl(self, *arguments: str, stdin: str = "", check: bool = True) -> str:
        command = [_BIN / "kubectl", f"--kubeconfig={KUBECONFIG}", f"--cache-dir={HOME}/cache", *arguments]
        done = subprocess.run(command, input=stdin, text=True, capture_output=True)
        assert done.returncode == 0 or not check, f"kubectl {' '.join(arguments)}: {done.stderr}"
        return done.stdout

    def get(self, kind: str, name: str) -> dict[str, Any] | None:
        return json.loads(self.kubectl("get", kind, name, "--ignore-not-found", "-o", "json") or "null")

    def apply(self, manifest: Mapping[str, object]) -> None:
        self.kubectl("apply", "-f", "-", stdin=json.dumps(manifest))

    def apply_pod(self, name: str, annotations: Mapping[str, str] | None = None, **spec: object) -> None:
        self.apply(pod_manifest(name, annotations, **spec))

    def install_crds(self) -> None:
        self.kubectl("apply", "-f", str(ROOT / "deploy/crds"))
        self.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=60s")

    def condition(self, pod: str, kind: str = "cachelet.io/Applied") -> dict[str, str]:
        """Empty if the pod has none."""
        return next((c for c in self.get("pod", pod)["status"].get("conditions", ()) if c["type"] == kind), {})

    def verdict(self, pod: str) -> str:
        """Our condition's status and reason, such as `True Applied`."""
        found = self.condition(pod)
        return f"{found['status']} {found['reason']}" if found else ""

    def granted(self, pod: str) -> set[str]:
        """What our condition says that the pod has, such as `{"L3=7", "MB=100"}`."""
        words = self.condition(pod).get("message", "").partition(". ")[0].split()
        return set(words[1:]) if words[:1] == ["Granted"] else set()

    def events(self, name: str) -> list[tuple[str, str]]:
        """The type and reason of each event that cachelet wrote about an object in `default`, oldest first."""
        found = json.loads(self.kubectl("get", "events", f"--field-selector=involvedObject.name={name}", "-o", "json"))
        return [(e["type"], e["reason"]) for e in found["items"] if e["reportingComponent"].startswith("cachelet")]


def pod_manifest(name: str, annotations: Mapping[str, str] | None = None, **spec: object) -> dict[str, Any]:
    container = {"name": "main", "image": containerd.IMAGE, "imagePullPolicy": "Never"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": annotations or {}},
        "spec": {"terminationGracePeriodSeconds": 0, "containers": [container], **spec},
    }
