"""The shipped units, under a real systemd that is pid 1 of a machine on which resctrl is not yet mounted."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from cachelet.control.cgroups import Cgroups
from cachelet.runtime.client import AgentClient
from tests.lab.first_command import assert_confined_for_life
from tests.lab.placement import confined, monitor, skx
from tests.network.links import limits
from tests.support import kernel
from tests.support.cgroup_pod import CgroupPod
from tests.support.containerd import SYSTEMD_DRIVER, Containerd
from tests.support.logs import show_on_failure
from tests.support.paths import ROOT
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = pytest.mark.vm("skx:nomount", init="systemd")

UNITS = Path("/run/systemd/system")
LOG = Path("/run/cachelet.log")
CONFIG = Path("/etc/cachelet/config.yaml")
OPTIONS = Path("/etc/default/cachelet")
SOCKET = Path("/run/cachelet/cachelet.sock")
# There is no journal here.
FOR_BOTH = f"""[Service]
StandardOutput=append:{LOG}
"""
# Python and the checkout may be in a home or in /tmp, which the unit hides. Under emulation, a start is slow.
FOR_THE_AGENT = f"""ProtectHome=tmpfs
BindReadOnlyPaths={ROOT} {sys.prefix} {sys.base_prefix}
TimeoutStartSec=10min
"""


def systemctl(*arguments: str) -> str:
    return subprocess.run(["systemctl", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def show(name: str) -> str:
    return systemctl("show", "--value", "--property", name, "cachelet")


@pytest.fixture(scope="module", autouse=True)
def installed():
    show_on_failure(LOG)
    Path("/usr/local/bin/cachelet").unlink(missing_ok=True)
    Path("/usr/local/bin/cachelet").symlink_to(Path(sysconfig.get_path("scripts"), "cachelet"))
    CONFIG.parent.mkdir(exist_ok=True)
    shutil.copy(ROOT / "systemd/config.yaml", CONFIG)
    for name, more in {"cachelet.service": FOR_BOTH + FOR_THE_AGENT, "cachelet-mount.service": FOR_BOTH}.items():
        shutil.copy(ROOT / "systemd" / name, UNITS)
        (UNITS / f"{name}.d").mkdir()
        (UNITS / f"{name}.d/test.conf").write_text(more)
    systemctl("daemon-reload")


@pytest.fixture(autouse=True)
def stopped_afterwards():
    yield
    systemctl("stop", "cachelet")
    OPTIONS.unlink(missing_ok=True)
    if (kernel.RESCTRL / "info").exists():
        subprocess.run(["umount", kernel.RESCTRL], check=True)


def assert_reaches_a_pods_network(proxy: AgentClient) -> None:
    """This kernel has no veth. To say so, the agent must open another user's namespace and list its links."""
    sandbox = ["unshare", "--net", "setpriv", "--reuid=65535", "sleep", "3600"]
    with CgroupPod("limited", limits("1M")) as pod, subprocess.Popen(sandbox) as process:
        try:
            wait_for("the sandbox", lambda: Path(f"/proc/{process.pid}/comm").read_text() == "sleep\n")
            folder = Cgroups(Path("/sys/fs/cgroup")).find(pod.uid, pod.cgroup_parent)
            Path(folder, "cgroup.procs").write_text(str(process.pid))
            proxy.run_sandbox(pod.pod)
            wait_until_equal(lambda: proxy.status()["pods"].get(pod.key, {}).get("reason"), "NotVeth")
        finally:
            process.kill()


def test_the_agent_starts_although_resctrl_cannot_be_mounted():
    OPTIONS.write_text("CACHELET_MOUNT_OPTIONS=cdpl2\n")  # Skylake has no L2 allocation
    systemctl("start", "cachelet")
    assert systemctl("show", "--value", "--property", "Result", "cachelet-mount") == "exit-code"
    assert "cdpl2" in LOG.read_text()
    with AgentClient(SOCKET, 60) as proxy, CgroupPod("web", {"cachelet.io/cache": "3ways"}) as pod:
        pod.start(proxy)
        wait_until_equal(lambda: proxy.status()["pods"][pod.key]["reason"], "NoResctrl")


def test_the_sandboxed_agent_does_its_whole_job_and_its_work_outlives_it():
    def configure(text):
        CONFIG.write_text((ROOT / "systemd/config.yaml").read_text() + text)

    configure("default: {cache: 0-80%}\nclasses: {batch: {cache: 3ways}}")
    systemctl("start", "cachelet")  # returns at READY=1
    pid = int(show("MainPID"))
    assert Path(f"/proc/{pid}/ns/mnt").readlink() != Path("/proc/self/ns/mnt").readlink()

    with AgentClient(SOCKET, 60) as proxy, CgroupPod("job", {"cachelet.io/class": "batch"}) as pod:
        pod.start(proxy)
        confined(pod, skx(0x7))
        assert kernel.hears_the_proc_connector(pid)

        configure("default: {cache: 0-80%}\nclasses: {batch: {cache: 2ways}}")
        systemctl("reload", "cachelet")
        confined(pod, skx(0x3))

        assert_reaches_a_pods_network(proxy)

        fed = show("WatchdogTimestampMonotonic")
        wait_for("the watchdog to be fed", lambda: show("WatchdogTimestampMonotonic") != fed)
        assert int(show("MainPID")) == pid

        systemctl("stop", "cachelet")
        assert show("Result") == "success"
        confined(pod, skx(0x3))
        assert kernel.schemata(kernel.DEFAULT) == skx(0x1FF)

    # Only the state left in /run/cachelet can tell the next agent what the default group had.
    configure("")
    systemctl("start", "cachelet")
    wait_until_equal(lambda: kernel.schemata(kernel.DEFAULT), skx(0x7FF))


def test_under_the_systemd_cgroup_driver_a_pod_is_confined_and_a_pinned_app_is_told_from_its_sidecar():
    CONFIG.write_text((ROOT / "systemd/config.yaml").read_text() + "exclusive: {max: 3ways}")
    keys = {"cachelet.io/cache.app": "3ways", "cachelet.io/exclusive.app": "true", "cachelet.io/domains": "pinned"}
    with Containerd() as containerd:
        systemctl("start", "cachelet")
        with AgentClient(SOCKET, 60) as client:
            wait_for("the runtime's list of pods", lambda: client.status()["complete"])
            assert_confined_for_life(containerd, client.status, skx(0xF, 30), SYSTEMD_DRIVER)
        pod = containerd.run_pod("db", keys, handler=SYSTEMD_DRIVER)
        app = containerd.run_container(pod, name="app", resources={"cpuset_cpus": "2-3", "cpu_shares": 2048})
        proxy = containerd.run_container(pod, name="proxy")
        assert systemctl("is-active", f"cri-containerd-{app}.scope") == "active"

        part = (f"cachelet-exclusive-{pod.uid}@app", f"{monitor(pod)}@app")
        wait_until_equal(lambda: kernel.membership(containerd.pid(app)), part)
        wait_until_equal(lambda: kernel.membership(containerd.pid(proxy)), (kernel.DEFAULT, monitor(pod)))
        wait_until_equal(lambda: kernel.schemata(part[0])["L3"], [0x7FF, 0x7])
        assert kernel.schemata(kernel.DEFAULT)["L3"] == [0x7FF, 0x7F8]

        containerd.stop_pod(pod)
        wait_until_equal(kernel.groups, set())
        wait_until_equal(lambda: kernel.schemata(kernel.DEFAULT), skx(0x7FF))
