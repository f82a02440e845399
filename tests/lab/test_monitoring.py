"""Monitoring on the real kernel. The emulated hardware counts a byte for each nanosecond that a group runs."""

import subprocess
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from cachelet.pod import Pod
from tests.lab.placement import NO_EXECS, NO_SWEEP, confined, group_of, skx
from tests.monitor.scraping import free_address, scrape
from tests.support import kernel
from tests.support.agent import Agent
from tests.support.cgroup_pod import CgroupPod
from tests.support.waiting import wait_for, wait_until_equal

pytestmark = [pytest.mark.vm("skx"), pytest.mark.usefixtures("fresh_resctrl"), pytest.mark.timeout(300)]

GB = 10**9


@contextmanager
def hardware(knob):
    path = Path("/sys/module/fake_rdt/parameters", knob)
    path.write_text("1")
    try:
        yield
    finally:
        path.write_text("0")


@contextmanager
def spinning(pod):
    procs = kernel.cgroup_folder(pod.cgroup_parent) / "main/cgroup.procs"
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as process:
        try:
            procs.write_text(str(process.pid))
            yield
        finally:
            process.kill()


def traffic(series, scope, labels):
    names = [f"{scope}_memory_traffic_bytes_total {labels}".format(domain) for domain in (0, 1)]
    return sum(series[name] for name in names) if series.keys() >= set(names) else None


def test_a_busy_pod_shows_and_an_unavailable_counter_leaves_a_gap(tmp_path):
    address = free_address()
    flags = (*NO_SWEEP, *NO_EXECS, "--metrics-address", "{}:{}".format(*address))

    def totals():
        series = scrape(address)
        pods = {name: traffic(series, "pod", f"{{}} default {name}") for name in ("busy", "idle")}
        return {**pods, "batch": traffic(series, "class", "batch {}")}

    with (
        Agent(tmp_path, *flags, config="classes: {batch: {cache: 0-30%}}") as agent,
        agent.client() as proxy,
        CgroupPod("busy", {"cachelet.io/class": "batch"}) as busy,
        CgroupPod("idle") as idle,
    ):
        busy.start(proxy)
        idle.start(proxy)
        start = wait_for("every series", lambda: None not in (now := totals()).values() and now)
        with spinning(busy):
            proxy.start_container(busy.pod)
            later = wait_for("the traffic", lambda: (now := totals())["busy"] > start["busy"] + GB and now)
            pods = proxy.usage()["pods"]
        assert later["idle"] - start["idle"] < GB / 100
        assert later["batch"] - start["batch"] == pytest.approx(later["busy"] - start["busy"], rel=0.2)
        assert pods[busy.key]["occupancyBytes"] > pods[idle.key]["occupancyBytes"]

        with hardware("ctr_flags"):
            assert (kernel.RESCTRL / "mon_data/mon_L3_00/mbm_total_bytes").read_text() == "Unavailable\n"
            wait_until_equal(totals, {"busy": None, "idle": None, "batch": None})
        after = wait_for("the series to return", lambda: None not in (now := totals()).values() and now)
        assert all(after[name] >= later[name] for name in later)

        busy.stop(proxy)
        wait_for("its group to go", lambda: len(kernel.monitoring_groups()) == 1)
        reading = proxy.usage()["reading"]
        wait_for("a new reading", lambda: proxy.usage()["reading"] > reading)
        assert totals()["busy"] is None
        assert totals()["batch"] >= after["batch"] > GB / 2


def test_a_pod_keeps_the_traffic_of_a_part_that_has_ended(tmp_path):
    address = free_address()
    flags = (*NO_SWEEP, *NO_EXECS, "--metrics-address", "{}:{}".format(*address))

    def totals():
        series = scrape(address)
        return traffic(series, "pod", "{} default web"), traffic(series, "part", "{} default main web")

    with (
        Agent(tmp_path, *flags, config="classes: {batch: {cache: 0-30%}}") as agent,
        agent.client() as proxy,
        CgroupPod("web", {"cachelet.io/class.main": "batch"}) as web,
    ):
        web.start(proxy)
        web.add_container(proxy, "idle")
        with spinning(web):
            proxy.start_container(web.pod, "main", "main")
            whole, part = wait_for("the traffic", lambda: None not in (now := totals()) and now[1] > GB and now)
        assert whole >= part
        proxy.start_container(replace(web.pod, annotations={"cachelet.io/class": "batch"}), "main", "main")
        wait_for("the part to end", lambda: len(kernel.monitoring_groups()) == 1)
        after, _ = wait_for("a new reading", lambda: (now := totals())[0] is not None and now[1] is None and now)
        assert after >= whole


def take_rmids(wanted):
    """As another monitor would. Limbo may still hold those of an earlier test."""
    numbers = count()

    def made():
        try:
            (kernel.RESCTRL / f"mon_groups/other-{next(numbers)}").mkdir()
        except OSError:
            return False
        return True

    for _ in range(wanted):
        wait_for("an RMID", made)


def fill_slots(proxy, batch):
    """Sandboxes without processes, which are slow to start here. Each needs a control group."""
    annotations = [{"cachelet.io/cache": f"{ways}ways"} for ways in range(1, 8)]
    pods = [Pod(f"{batch}{n}", "default", f"{batch}{n}", annotations=each) for n, each in enumerate(annotations)]
    for pod in pods:
        proxy.run_sandbox(pod)
    wait_until_equal(lambda: len(kernel.control_groups()), len(pods))
    return pods


def test_neither_exhaustion_nor_limbo_costs_a_pod_its_control_group(tmp_path):
    threshold = kernel.RESCTRL / "info/L3_MON/max_threshold_occupancy"
    usual = threshold.read_text()
    take_rmids(176 - 1 - 2 * 7)  # which leaves none for pods
    with (
        Agent(tmp_path, *NO_SWEEP, *NO_EXECS) as agent,
        agent.client() as proxy,
        CgroupPod("plain") as plain,
        CgroupPod("web", {"cachelet.io/cache": "1ways"}) as web,
    ):
        plain.start(proxy)
        assert proxy.usage()["pods"][plain.key]["unmonitored"] == "no RMID is free"

        with hardware("all_dirty"):
            for batch in "ab":
                for pod in fill_slots(proxy, batch):
                    proxy.stop_sandbox(pod)
                wait_until_equal(kernel.control_groups, set())
            with pytest.raises(OSError, match="busy"):  # every free RMID is in limbo, and stays there
                (kernel.RESCTRL / "probe").mkdir()
            web.start(proxy)
            wait_until_equal(lambda: [kernel.schemata(g) for g, _ in kernel.memberships(web.cgroup_parent)], [skx(1)])
            wait_until_equal(threshold.read_text, usual)

        others = sorted(kernel.monitoring_groups())
        (kernel.RESCTRL / others.pop()).rmdir()
        confined(web, skx(1))  # the first RMID goes to the managed pod, though it is the younger
        assert group_of(plain) is None
        (kernel.RESCTRL / others.pop()).rmdir()
        wait_until_equal(lambda: group_of(plain), kernel.DEFAULT)
