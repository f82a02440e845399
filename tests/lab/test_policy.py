"""Classes, exclusive ways and reloads, as the real kernel reads them back."""

import pytest

from tests.lab.placement import NO_EXECS, NO_SWEEP, confined, groups_for, monitor, skx
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.cgroup_pod import CgroupPod
from tests.support.containerd import NRI_SOCKET
from tests.support.places import KERNELS
from tests.support.soak import scaled
from tests.support.waiting import wait_until_equal

pytestmark = [pytest.mark.vm("skx"), pytest.mark.usefixtures("fresh_resctrl")]

FLEET = """
bandwidthCapacity: 20GB/s
classes:
  batch: {cache: 0-30%, bandwidth: 30%}
  tuned: {cache: {all: 50%, "1": "0xff"}, code: 25%, l2: 50%, bandwidth: 4GB/s}
"""
# 30% of 20 GB/s is 6 GB/s. That is 5722 MiB/s, or 48 of AMD's eighths of a GB/s; 4 GB/s is 3814, or 32.
CLASSES = {
    "spr:cdp": {
        "batch": {"L3CODE": [0x1F] * 2, "L3DATA": [0x1F] * 2, "L2": [0xFFFF] * 4, "MB": [30] * 2},
        "tuned": {"L3CODE": [0xF] * 2, "L3DATA": [0xFF] * 2, "L2": [0xFF] * 4, "MB": [20] * 2},
    },
    "skx:mba_MBps": {
        "batch": {"L3": [0xF] * 2, "MB": [5722] * 2},
        "tuned": {"L3": [0x3F, 0xFF], "MB": [3814] * 2},
    },
    "amd": {
        "batch": {"L3": [0x1F] * 4, "MB": [48] * 4},
        "tuned": {"L3": [0xFF] * 4, "MB": [32] * 4},
    },
}


def exclusive(ways: int) -> dict[str, str]:
    return {"cachelet.io/cache": f"{ways}ways", "cachelet.io/exclusive": "true"}


@pytest.mark.vm(*CLASSES)
def test_one_config_gives_each_machine_its_own_values(tmp_path, machine):
    with Agent(tmp_path, *NO_SWEEP, *NO_EXECS, config=FLEET) as agent, agent.client() as proxy:
        for name, expected in CLASSES[machine].items():
            wait_until_equal(lambda name=name: kernel.schemata(f"cachelet-class-{name}"), expected)
            with CgroupPod(name, {"cachelet.io/class": name}) as pod:
                pod.start(proxy)
                confined(pod, expected)
                pod.stop(proxy)
        wait_until_equal(kernel.groups, {"cachelet-class-batch", "cachelet-class-tuned"})


def test_exclusive_ways_are_granted_repacked_and_returned(containerd, tmp_path):
    def others():
        return kernel.schemata(kernel.DEFAULT), kernel.schemata("cachelet-class-small")

    kernel.write("schemata", "MB:0=80;1=80")  # somebody's setting, which is not ours to lose
    config = "exclusive: {max: 50%}\nclasses: {small: {cache: 2ways}}"
    with Agent(tmp_path, *NO_SWEEP, *NO_EXECS, config=config, nri_socket=NRI_SOCKET) as agent:
        first = containerd.run_pod("first", exclusive(3))
        confined(first, skx(0b111, 80))
        assert others() == (skx(0b111_1111_1000, 80), skx(0b1_1000))

        second = containerd.run_pod("second", exclusive(2))
        confined(second, skx(0b1_1000, 80))
        confined(first, skx(0b111, 80))
        assert others() == (skx(0b111_1110_0000, 80), skx(0b110_0000))

        containerd.remove_pod(first)
        confined(second, skx(0b11, 80))
        wait_until_equal(others, (skx(0b111_1111_1100, 80), skx(0b1100)))

        containerd.remove_pod(second)
        wait_until_equal(others, (skx(0x7FF, 80), skx(0b11)))

        third = containerd.run_pod("third", exclusive(4))
        confined(third, skx(0b1111, 80))
        agent.kill()
        containerd.remove_pod(third)
        assert others() == (skx(0b111_1111_0000, 80), skx(0b11_0000))
        agent.start()
        wait_until_equal(others, (skx(0x7FF, 80), skx(0b11)))
        wait_until_equal(kernel.groups, {"cachelet-class-small"})


def test_a_pod_without_a_slot_waits_in_a_tighter_group_also_after_a_restart(containerd, tmp_path):
    config = f"classes: {{{', '.join(f'c{n}: {{bandwidth: {n}0%}}' for n in (1, 2, 5, 6, 7, 8, 9))}}}"  # all 7 slots
    with Agent(tmp_path, *NO_SWEEP, *NO_EXECS, config=config, nri_socket=NRI_SOCKET) as agent:
        pod = containerd.run_pod("waiting", {"cachelet.io/bandwidth": "40%"})
        assert confined(pod, skx(0x7FF, 20)) == "cachelet-class-c2"
        agent.kill()
        agent.start()
        wait_until_equal(lambda: [each["reason"] for each in agent.status()["pods"].values()], ["NoFreeSlot"])
        assert confined(pod, skx(0x7FF, 20)) == "cachelet-class-c2"


@pytest.mark.vm("skx", kernel=scaled(("", "6.1"), KERNELS))  # 6.1 takes one thread a write, and cannot rename.
def test_running_pods_follow_a_reload(containerd, tmp_path):
    classes = "classes: {gold: {cache: 30-100%%}, batch: {cache: %s}}\n"
    config = classes % "0-30%" + "qos: {LS: gold}"
    with Agent(tmp_path, *NO_SWEEP, *NO_EXECS, config=config, nri_socket=NRI_SOCKET) as agent:
        pod = containerd.run_pod("burstable")
        containerd.run_container(pod)
        assert confined(pod, skx(0x7F0)) == "cachelet-class-gold"
        counters = (kernel.RESCTRL / "cachelet-class-gold/mon_groups" / monitor(pod)).stat().st_ino

        agent.reload(classes % "0-30%" + "qos: {LS: batch}")
        assert confined(pod, skx(0xF)) == "cachelet-class-batch"
        kept = (kernel.RESCTRL / "cachelet-class-batch/mon_groups" / monitor(pod)).stat().st_ino == counters
        assert kept == kernel.renames_monitoring_groups()

        agent.write_config(classes % "2ways" + "qos: {LS: batch}")  # with no signal
        assert confined(pod, skx(0x3)) == "cachelet-class-batch"

        agent.reload("")
        assert confined(pod, skx(0x7FF)) == kernel.DEFAULT
        wait_until_equal(kernel.groups, groups_for(pod))
