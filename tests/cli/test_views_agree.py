"""`status`, `explain`, `top` and the metrics agree about a pod, also when another tool has moved its threads."""

import re
import tempfile
from pathlib import Path

import pytest

from tests.daemon.conftest import Bench
from tests.monitor.scraping import free_address, scrape
from tests.support.waiting import wait_for

MIB = 1 << 20
WAY_BYTES = 16 * MIB // 11


@pytest.fixture
def agent(cachelet, monkeypatch):
    """An agent on a simulated Skylake that also serves its metrics."""
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are too long for a socket's path.
        agent = Bench(Path(folder))
        agent.address = free_address()
        agent.start(metrics_address=agent.address, simulate="skx")
        monkeypatch.setenv("CACHELET_SOCKET", str(agent.options.socket))
        monkeypatch.setenv("COLUMNS", "200")
        yield agent
        agent.close()


def top(cachelet, *options):
    return cachelet("top", "--once", "--interval", "0.1", *options)


def pod_status(cachelet):
    return cachelet("status", "-o", "json").json["pods"].get("default/web", {})


def start_web(cachelet, agent, **asks):
    pid = agent.run(agent.pod("web", **asks))
    wait_for("its monitoring group", lambda: pod_status(cachelet).get("monitoring", {}).get("group"))
    return pid


def test_a_pod_whose_threads_another_monitor_has_taken_is_unmonitored_in_every_view(cachelet, agent):
    pid = start_web(cachelet, agent, cache="25%")
    assert "Monitored yes" in cachelet("explain", "web").unwrapped
    assert scrape(agent.address)["pods_unmonitored"] == 0

    agent.kernel.mkdir("cachelet-shared-1/mon_groups/cadvisor")
    agent.kernel.write("cachelet-shared-1/mon_groups/cadvisor/tasks", f"{pid}\n")
    why = wait_for("the agent to notice", lambda: pod_status(cachelet)["monitoring"]["message"])

    assert why.startswith("another monitor has its threads")
    assert "cadvisor" in why
    assert f"Monitored no: {why}" in cachelet("explain", "web").unwrapped
    assert f"default/web is not monitored: {why}" in top(cachelet).out
    assert f"default/web is not monitored: {why}" in cachelet("status").out
    usage = top(cachelet, "-o", "json").json["pods"]["default/web"]
    assert (usage["unmonitored"], "occupancyBytes" in usage) == (why, False)
    metrics = scrape(agent.address)
    assert metrics["pods_unmonitored"] == 1
    assert not [series for series in metrics if series.startswith("pod_cache_occupancy_bytes")]


@pytest.mark.parametrize("asks", [{"cache": "50%", "bandwidth": "55%"}, {}], ids=["with a request", "without"])
def test_a_pod_in_a_foreign_group_has_that_group_and_its_limits_in_every_view(cachelet, agent, asks):
    pid = start_web(cachelet, agent, **asks)
    agent.kernel.mkdir("BE")
    agent.kernel.write("BE/schemata", "L3:0=7;1=7\nMB:0=20;1=20\n")
    agent.kernel.write("BE/tasks", f"{pid}\n")
    wait_for("the agent to notice", lambda: top(cachelet, "-o", "json").json["pods"]["default/web"]["unmonitored"])

    explained = cachelet("explain", "web").unwrapped
    assert "Group BE (another tool's)" in explained
    assert "L3 3 ways (4.36Mi): ways 0-2, mask 7 set by the other tool" in explained
    assert "MB 20% set by the other tool" in explained
    for key, amount in asks.items():
        assert f"{key} not applied asked {amount}" in explained
    assert "Monitored no" in explained
    assert "rounding" not in explained
    explanation = cachelet("explain", "web", "-o", "json").json
    assert explanation["schemata"] == {"L3": {"0": "7", "1": "7"}, "MB": {"0": "20", "1": "20"}}

    status, usage = cachelet("status", "--all").out, top(cachelet).out
    assert re.search(r"\ndefault/web +\w+ +BE ", status)
    for view in (status, usage):
        assert re.search(r"\nBE +1 +███········ +4.36Mi +20%\n", view)
    assert re.search(r"\ndefault/web +- +20% +- +- +4.36Mi +- +(Degraded|Unmanaged)\b", usage)

    metrics = scrape(agent.address)
    assert "pod_info  BE default web" in metrics
    assert metrics["pod_cache_granted_bytes 0 default web"] == 3 * WAY_BYTES
    assert metrics["pod_bandwidth_granted_ratio 0 default web"] == 0.2


def test_status_and_top_both_count_a_pod_that_is_kept_after_a_restart(cachelet, agent):
    start_web(cachelet, agent, cache="25%")
    agent.stop()
    agent.start(accept=False, nri_socket=None)
    assert "1 pod is found in our groups and not reported yet" in cachelet("status").out
    for view in (cachelet("status"), top(cachelet)):
        assert re.search(r"\ncachelet-shared-1 +1 ", view.out)
