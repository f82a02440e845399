"""/metrics on the whole agent."""

import gzip
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from cachelet.hooks import dispatcher
from cachelet.monitor import sampler
from cachelet.service import http
from tests.monitor.scraping import get, scrape
from tests.support.paths import ROOT
from tests.support.waiting import wait_for, wait_until_equal


def is_counter(operation, path="", *_):
    return operation == "read" and "mon_data" in path


@contextmanager
def hanging_counters(daemon):
    entered, released = threading.Event(), threading.Event()
    daemon.tap.before_read = lambda *operation: is_counter(*operation) and entered.set() is released.wait(60)
    try:
        yield entered
    finally:
        released.set()


def test_a_pods_series_come_and_go_with_it(daemon):
    def series():
        return {name: value for name, value in scrape(daemon.address).items() if name.endswith(" default job")}

    pid = daemon.run(job := daemon.pod("job", **{"class": "batch"}))
    daemon.entry(job)
    found = series()
    assert {name.split()[0] for name in found} == {
        "pod_info",
        "pod_cache_occupancy_bytes",
        "pod_memory_traffic_bytes_total",
        "pod_memory_local_traffic_bytes_total",
        "pod_cache_granted_bytes",
        "pod_bandwidth_granted_ratio",
    }
    assert found["pod_info batch cachelet-class-batch default job"] == 1
    assert found["pod_bandwidth_granted_ratio 1 default job"] == 0.3
    daemon.kill(pid)
    daemon.nri.stop_sandbox(job)
    wait_until_equal(series, {})


def test_the_agents_health(daemon, monkeypatch):
    def shows(expected):
        wait_until_equal(lambda: {name: scrape(daemon.address).get(name) for name in expected}, expected)

    monkeypatch.setattr(dispatcher, "DEADLINE", 60)
    for pod in daemon.pod("web", cache="25%"), daemon.pod("typo", cache="lots"), daemon.pod("plain"):
        daemon.run(pod)
    shows({"pods Applied": 1, "pods Degraded": 0, "pods Rejected": 1, "pods Unmanaged": 1})
    shows({"slots": 7, "slots_free": 5, "rmids": 176, "rmids_free": 176 - 1 - 2 * 7 - 3})
    shows({"hook_duration_seconds_count start": 3, "hook_missed_deadlines_total": 0, "repairs_total schemata": 0})
    shows({"source_connected nri": 1, "config_accepted": 1})

    daemon.kernel.write("cachelet-class-batch/schemata", "MB:0=100\n")
    shows({"repairs_total schemata": 1})

    monkeypatch.setattr(dispatcher, "DEADLINE", 0.01)
    released = threading.Event()
    daemon.tap.before = lambda *_: released.wait(60)
    daemon.run(daemon.pod("late", cache="50%"))
    released.set()
    daemon.nri.close()
    daemon.config.write_text("clases: {}")
    daemon.agent.loop.submit(daemon.agent.config.reload)
    shows({"hook_missed_deadlines_total": 1, "source_connected nri": 0, "config_accepted": 0})


def test_a_scrape_that_hangs_in_the_kernel_holds_up_no_hook_and_no_probe(daemon, monkeypatch):
    monkeypatch.setattr(sampler, "TIMEOUT", 60)
    monkeypatch.setattr(dispatcher, "DEADLINE", 30)
    with ThreadPoolExecutor() as pool, hanging_counters(daemon) as entered:
        page = pool.submit(scrape, daemon.address)
        assert entered.wait(60)
        assert daemon.group_of(daemon.run(daemon.pod("web", cache="25%"))).startswith("cachelet-")
        assert get(daemon.address, "/healthz")[0] == b"ok\n"
        assert not page.done()
    assert page.result()["counters_answering"] == 1


def test_while_the_counters_hang_the_rest_is_served_and_nothing_stale(daemon, monkeypatch):
    assert "node_cache_occupancy_bytes 0" in scrape(daemon.address)
    monkeypatch.setattr(sampler, "TIMEOUT", 0.01)
    with hanging_counters(daemon):
        series = scrape(daemon.address)
        assert (series["counters_answering"], series["slots"]) == (0, 7)
        assert "node_cache_occupancy_bytes 0" not in series
        assert "could not be read in time" in daemon.client.usage()["problems"][0]
    wait_for("the counters", lambda: "node_cache_occupancy_bytes 0" in scrape(daemon.address))


def test_many_questions_share_one_reading_and_none_means_none(daemon, monkeypatch):
    monkeypatch.setattr(sampler, "FRESH", 600)
    reads = []
    daemon.tap.before_read = lambda *operation: reads.append(operation) if is_counter(*operation) else None
    daemon.run(web := daemon.pod("web"))
    daemon.entry(web)
    assert reads == []
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(get, [daemon.address] * 16))
    daemon.client.usage()
    assert len(reads) == len(set(reads)) == 3 * 2 * 3  # groups, domains, counters


def test_a_name_stays_a_label(daemon):
    name = 'a"} 1\nforged{x="\\ü'
    daemon.run(pod := replace(daemon.pod("a"), name=name))
    daemon.entry(pod)
    series = scrape(daemon.address)
    assert f"pod_cache_occupancy_bytes 0 default {name}" in series
    assert not [each for each in series if each.startswith("forged")]


def test_openmetrics_gzip_and_head(daemon):
    asked = {"Accept": "application/openmetrics-text;version=1.0.0", "Accept-Encoding": "gzip"}
    body, headers = get(daemon.address, headers=asked)
    assert headers["Content-Type"].startswith("application/openmetrics-text")
    assert gzip.decompress(body).endswith(b"# EOF\n")
    body, headers = get(daemon.address, "/healthz", method="HEAD")
    assert (body, headers["Content-Length"]) == (b"", "3")


def test_connections_left_idle_do_not_fail_a_probe(daemon, monkeypatch):
    monkeypatch.setattr(http._Handler, "timeout", 600)
    with ExitStack() as idle:
        for _ in range(http._MAX_CLIENTS + 3):
            idle.enter_context(socket.create_connection(daemon.address))
        assert get(daemon.address, "/healthz")[0] == b"ok\n"


def test_the_manual_names_every_metric(daemon):
    manual = (ROOT / "docs/monitoring.md").read_text()
    names = re.findall(r"^# TYPE (cachelet_\w+)", get(daemon.address)[0].decode(), re.MULTILINE)
    assert len(names) > 25
    assert [n for n in names if f"`{re.sub('^cachelet_(class|node|part)_', 'cachelet_pod_', n)}`" not in manual] == []
