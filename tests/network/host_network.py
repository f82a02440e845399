"""Network namespaces and veths that stand for pods, for the network hook. For tests marked `isolated`."""

import subprocess
import uuid
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from cachelet.control.cgroups import Cgroups
from cachelet.network.rtnetlink import Channel, Type
from cachelet.pod import Pod
from tests.network.driver import Driver
from tests.network.links import limits, run, show
from tests.support.cgroup_pod import CgroupPod
from tests.support.waiting import wait_for

BOTH = limits("20M", "10M")
CEILING = "namespaces: [{match: [default], ceiling: {network: {ingress: 8M, egress: 16M}}}]"
APPLIED, UNMANAGED = ("Applied", ""), ("Unmanaged", "")
WRITES = {Type.SET_LINK} | {kind for kind in Type if kind.name.startswith(("NEW", "DELETE"))}
_REAL_CALL = Channel.call


class HostNetwork:
    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._agent = stack, None
        stack.callback(self._clear)

    def agent(self, config: str = "", **flags: bool) -> Driver:
        """Starts a network hook, and closes the previous one."""
        if self._agent:
            self._agent.hook.close()
        self._agent = Driver(Cgroups(Path("/sys/fs/cgroup")), config, **flags)
        return self._agent

    def pod(self, name: str, annotations=BOTH, link: str = "") -> Pod:
        """Its namespace and the host's end of its veth both have its name."""
        run(f"ip netns add {name}", link or f"ip link add name {name} up type veth peer name eth0 netns {name}")
        run(f"ip -n {name} link set eth0 up")
        return Pod(str(uuid.uuid4()), "default", name, {}, annotations, network_namespace=f"/run/netns/{name}")

    def in_cgroup(self, pod: Pod) -> Pod:
        """The same pod as a source without namespaces reports it."""
        cgroup = self._stack.enter_context(CgroupPod(pod.name))
        return replace(pod, uid=cgroup.uid, cgroup_parent=cgroup.cgroup_parent, network_namespace="")

    def process(self, pod: Pod, namespace: str = "", cgroup: str = "main") -> None:
        enter = ["nsenter", f"--net=/run/netns/{namespace}"] if namespace else []
        process = self._stack.enter_context(subprocess.Popen([*enter, "sleep", "600"]))
        wait_for("it to run", lambda: Path(f"/proc/{process.pid}/comm").read_text() == "sleep\n")
        self.add_process(pod, process, cgroup)

    def add_process(self, pod: Pod, process: subprocess.Popen, cgroup: str) -> None:
        folder = Path(Cgroups(Path("/sys/fs/cgroup")).find(pod.uid, pod.cgroup_parent), cgroup)
        folder.mkdir()
        (folder / "cgroup.procs").write_text(str(process.pid))
        self._stack.callback(lambda: (process.kill(), process.wait(), folder.rmdir()))

    def _clear(self) -> None:
        if self._agent:
            self._agent.hook.close()
        for link in show("ip link show")[1:]:
            subprocess.run(["ip", "link", "delete", link["ifname"]], capture_output=True)  # its peer may have gone
        run("ip -all netns delete")


def running(pod: Pod, annotations=None, **changes) -> Pod:
    return replace(pod, started=True, annotations=pod.annotations if annotations is None else annotations, **changes)


def intercept_writes(monkeypatch, intercept) -> None:
    """`intercept` is called before each request that changes something, in place of any earlier one."""

    def call(channel, kind, body, flags=0):
        if kind in WRITES:
            intercept(kind, body)
        return _REAL_CALL(channel, kind, body, flags)

    monkeypatch.setattr(Channel, "call", call)
