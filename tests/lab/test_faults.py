"""Storms and faults that only real components can show. `make soak` makes the storms longer."""

import contextlib
import random
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.lab.placement import NO_EXECS, NO_SWEEP, confined, koordinator, monitor, skx
from tests.lab.simulated import wait_for_masks
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.cgroup_pod import CgroupPod
from tests.support.containerd import NRI_SOCKET
from tests.support.descriptors import no_free_descriptors
from tests.support.soak import scaled
from tests.support.waiting import wait_for, wait_until_equal

REQUESTS = {0xF: koordinator((0, 30), 30), 0x1F8: koordinator((20, 80), 30), 0x7C0: koordinator((50, 100), 30)}


@pytest.mark.isolated
@pytest.mark.timeout(scaled(120, 900))
@pytest.mark.usefixtures("simulated_skx")
class TestOnContainerd:
    def test_pods_start_all_at_once(self, containerd, tmp_path):
        masks = random.Random(1).choices(list(REQUESTS), k=scaled(12, 250))

        def start(number):
            pod = containerd.run_pod(f"p{number}", REQUESTS[masks[number]])
            containerd.run_container(pod)
            return pod

        with Agent(tmp_path, *NO_SWEEP, config="monitoring: none", nri_socket=NRI_SOCKET):
            with ThreadPoolExecutor(32) as pool:
                pods = list(pool.map(start, range(len(masks))))

            def misplaced():
                groups = {kernel.schemata(group)["L3"][0]: kernel.tasks(group) for group in kernel.control_groups()}
                threads = [kernel.threads(pod.cgroup_parent) for pod in pods]
                return [p.name for p, m, own in zip(pods, masks, threads, strict=True) if not own or own - groups[m]]

            wait_until_equal(misplaced, [])

    def test_containerd_restarts_in_a_loop(self, containerd, tmp_path):
        dice, running = random.Random(2), {}
        with Agent(tmp_path, *NO_SWEEP, nri_socket=NRI_SOCKET):
            for number in range(scaled(4, 40)):
                containerd.stop()
                containerd.start()
                mask = dice.choice(list(REQUESTS))
                running[pod := containerd.run_pod(f"p{number}", REQUESTS[mask])] = mask
                containerd.run_container(pod)
                if dice.random() < 0.4:
                    containerd.remove_pod(gone := dice.choice(list(running)))
                    del running[gone]
            wait_for_masks(running)


@contextlib.contextmanager
def frozen(agent):
    agent.process.send_signal(signal.SIGSTOP)
    wait_for("the agent to stop", lambda: ") T " in Path(f"/proc/{agent.process.pid}/stat").read_text())
    try:
        yield
    finally:
        agent.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def sysctl(name, value):
    path = Path("/proc/sys", name)
    before = path.read_text()
    path.write_text(str(value))
    try:
        yield
    finally:
        path.write_text(before)


@pytest.mark.vm("skx")
@pytest.mark.usefixtures("fresh_resctrl")
def test_queues_overflow_a_process_holds_the_lock_and_resctrl_is_mounted_anew(tmp_path):
    with (
        sysctl("fs/inotify/max_queued_events", 8),
        sysctl("net/core/rmem_default", 8192),
        Agent(tmp_path, *NO_SWEEP) as agent,
        agent.client() as proxy,
        CgroupPod("web", REQUESTS[0xF]) as pod,
    ):
        pod.start(proxy)
        group = confined(pod, skx(0xF, 30))

        with frozen(agent):  # the last event is beyond the end of inotify's queue
            for _ in range(10):
                kernel.write("cpus_list", "0-3")
            kernel.write(f"{group}/schemata", "L3:0=700")
        confined(pod, skx(0xF, 30))

        procs = kernel.cgroup_folder(pod.cgroup_parent) / "main/cgroup.procs"
        with frozen(agent):  # and the last exec beyond the end of netlink's
            script = f"for i in $(seq 30); do /bin/true; done; echo $$ >{procs}; exec sleep 3600"
            late = subprocess.Popen(["sh", "-c", script])
            wait_for("the exec", lambda: Path(f"/proc/{late.pid}/comm").read_text() == "sleep\n")
        try:
            wait_until_equal(lambda: kernel.membership(late.pid), (group, monitor(pod)))
        finally:
            late.kill()
            late.wait()

        with subprocess.Popen(["flock", kernel.RESCTRL, "sh", "-c", "echo; cat"], stdin=-1, stdout=-1) as holder:
            holder.stdout.readline()
            kernel.write(f"{group}/schemata", "L3:0=700")
            wait_for("the report", lambda: agent.status()["pods"][pod.key]["reason"] == "Locked")
            assert kernel.schemata(group)["L3"][0] == 0x700
        confined(pod, skx(0xF, 30))

        for options, schemata in (("cdp", {"L3CODE": [0xF] * 2, "L3DATA": [0xF] * 2}), ("rw", {"L3": [0xF] * 2})):
            wait_for("umount", lambda: subprocess.run(["umount", kernel.RESCTRL]).returncode == 0)
            subprocess.run(["mount", "-t", "resctrl", "-o", options, "resctrl", kernel.RESCTRL], check=True)
            confined(pod, {**schemata, "MB": [30] * 2})


@pytest.mark.vm("amd")
@pytest.mark.usefixtures("fresh_resctrl")
def test_a_domain_goes_offline_and_comes_back(tmp_path):
    online = Path("/sys/devices/system/cpu/cpu3/online")  # the only CPU of domain 3
    with (
        Agent(tmp_path, *NO_SWEEP, *NO_EXECS) as agent,
        agent.client() as proxy,
        CgroupPod("old", {"cachelet.io/cache": "25%"}) as old,
        CgroupPod("new", {"cachelet.io/cache": "50%"}) as new,
    ):
        old.start(proxy)
        confined(old, {"L3": [0xF] * 4, "MB": [2048] * 4})
        online.write_text("0")
        try:
            new.start(proxy)
            confined(new, {"L3": [0xFF] * 3, "MB": [2048] * 3})
        finally:
            online.write_text("1")
        confined(old, {"L3": [0xF] * 4, "MB": [2048] * 4})
        confined(new, {"L3": [0xFF] * 4, "MB": [2048] * 4})


@pytest.mark.isolated
@pytest.mark.usefixtures("simulated_skx")
def test_descriptors_run_out_and_the_state_folder_is_lost(tmp_path):
    asks = {"cachelet.io/cache": "3ways", "cachelet.io/exclusive": "true"}
    with (
        Agent(tmp_path, *NO_SWEEP, config="exclusive: {max: 6ways}") as agent,
        CgroupPod("db", asks) as pod,
    ):
        with agent.client() as proxy:
            proxy.status()  # The connection is made while there are descriptors.
            with no_free_descriptors(agent.process.pid, limit=3):
                pod.start(proxy)
                entry = wait_for("its status", lambda: proxy.status()["pods"].get(pod.key))
                assert (entry["state"], "Too many open files" in entry["message"]) == ("Degraded", True)
                assert not kernel.control_groups()
        wait_for_masks({pod: 0x7})
        wait_until_equal(lambda: agent.status()["pods"][pod.key]["state"], "Applied")

        agent.kill()
        (tmp_path / "cachelet.default-group.json").unlink()
        agent.start()
        assert kernel.schemata(kernel.DEFAULT)["L3"][0] == 0x7F8
        pod.vanish()
        with agent.client() as proxy:
            proxy.run_sandbox(pod.pod)
            proxy.stop_sandbox(pod.pod)
        wait_until_equal(lambda: kernel.schemata(kernel.DEFAULT)["L3"][0], 0x7FF)
