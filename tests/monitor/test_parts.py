"""Pods whose containers are in several monitoring groups."""

import io
from dataclasses import replace

from rich.console import Console

from cachelet.cli.explain_view import draw_explanation
from cachelet.cli.status_view import draw_status
from cachelet.cli.top_view import View, draw_usage
from cachelet.monitor.usage import describe_usage
from cachelet.monitor.usage_metrics import usage_metrics
from cachelet.pod import Container, ContainerKind
from cachelet.resctrl.tree import path_of
from cachelet.tools.explain import explain_pod
from tests.monitor.metered import MeteredNode
from tests.monitor.scraping import by_series
from tests.support.node import pod

TOTAL = "pod_memory_traffic_bytes_total 0 default a"
GB = 10**9


class WithSidecar(MeteredNode):
    """The pod `a` has one thread in each of the containers `app` and `envoy`."""

    def __init__(self, profile="skx", config="classes: {batch: {cache: 2ways}}", **keys):
        super().__init__(profile, config)
        self.thread = {name: self.threads.spawn() for name in ("app", "envoy")}
        self.cgroups.members |= {f"a/{name}": {tid} for name, tid in self.thread.items()}
        self.cgroups.members["a"] = set(self.thread.values())
        self.edit(**(keys or {"class.envoy": "batch"}))

    def edit(self, **keys):
        containers = tuple(Container(name, (name,), ContainerKind.APP) for name in self.thread)
        self.run(replace(pod("a", **keys), containers=containers))
        self.wait()

    def show(self, container, text, counter="mbm_total_bytes", whole_group=False):
        control, monitor = self.kernel.membership(self.thread[container])
        self.fs.texts[path_of(control, "" if whole_group else monitor, f"mon_data/mon_L3_00/{counter}")] = text

    def scrape(self, **counts):
        for container, count in counts.items():
            self.show(container, count)
        self.work()
        return by_series(usage_metrics(self.status.node(), self.read()))


def drawn(draw, *arguments):
    console = Console(file=io.StringIO(), width=80)
    draw(console, *arguments)
    return " ".join(console.file.getvalue().split())


def test_a_pods_series_are_sums_and_each_part_has_its_own():
    node = WithSidecar()
    node.show("app", 1000, "llc_occupancy")
    node.show("envoy", 200, "llc_occupancy")
    series = node.scrape(app=50, envoy=7)
    assert (series[TOTAL], series["pod_cache_occupancy_bytes 0 default a"]) == (57, 1200)
    assert series["part_memory_traffic_bytes_total 0 default envoy a"] == 7
    assert (
        series["part_cache_granted_bytes 0 default envoy a"] * 11 == series["pod_cache_granted_bytes 0 default a"] * 2
    )
    assert series["container_info batch envoy cachelet-class-batch default envoy a"] == 1


def test_the_total_neither_falls_when_a_part_ends_nor_jumps_when_one_begins():
    node = WithSidecar()
    totals = [node.scrape(app=50, envoy=700)[TOTAL]]
    node.edit()
    totals.append(node.scrape(app=60)[TOTAL])
    node.edit(**{"class.envoy": "batch"})
    totals += [node.scrape(envoy=9000)[TOTAL], node.scrape(envoy=9005)[TOTAL], node.scrape(envoy=1)[TOTAL]]
    assert totals == [750, 760, 760, 765, 765]


def test_a_sum_that_lacks_a_part_is_not_published():
    node = WithSidecar()
    node.scrape(app=50, envoy=7)
    assert TOTAL not in node.scrape(envoy="Unavailable")
    assert node.scrape(envoy=9)[TOTAL] == 59


def test_one_managed_container_has_its_whole_pod_monitored():
    node = WithSidecar(config="{classes: {batch: {cache: 2ways}}, monitoring: managed}")
    assert node.scrape(app=50, envoy=7)[TOTAL] == 57


def test_a_class_counts_only_the_containers_that_have_it():
    keys = {"class": "gold", "cache": "3ways", "class.envoy": "batch", "cache.envoy": "1ways"}
    node = WithSidecar(config="classes: {batch: {cache: 2ways}, gold: {cache: 4ways}}", **keys)
    node.scrape(app=0, envoy=0)
    series = node.scrape(app=50, envoy=7)
    assert [series[f"class_memory_traffic_bytes_total {name} 0"] for name in ("gold", "batch")] == [50, 7]


def test_a_containers_limit_that_does_not_hold_is_told_though_the_pods_holds():
    for profile, config in ("amd", ""), ("skx", "bandwidthCapacity: 20GB/s"):
        node, count = WithSidecar(profile, config, **{"bandwidth": "10GB/s", "bandwidth.envoy": "4GB/s"}), 0
        for _ in range(5):
            node.work(seconds := node.limits.interval)
            count += round(8 * GB * seconds)
            for container in node.thread:
                node.show(container, count, whole_group=not config)
            node.check_limits()
        (problem,) = node.status.node().pods["default/a"].problems
        assert problem.startswith("default/a (envoy): the bandwidth limit is not holding: 8GB/s")


def test_status_explain_and_top_show_each_part():
    node = WithSidecar()
    node.scrape(app=0, envoy=0)
    node.show("app", 3 * GB)
    node.show("envoy", GB)
    node.work()
    status = node.status.node()
    top = drawn(draw_usage, describe_usage(status, node.read()), View())
    assert all(words in top for words in ("default/a 4GB/s", "(the rest) 3GB/s", "envoy 1GB/s", "class-batch 1 "))
    assert "default/a Applied / 2/2 envoy Applied cachelet-class-batch 1/1" in drawn(draw_status, status, False)
    explained = drawn(draw_explanation, explain_pod(status, "default/a"), status)
    assert "Container envoy State Applied Class batch Group cachelet-class-batch Threads 1 of 1" in explained
    assert "2ways, from classes.batch.cache" in explained
