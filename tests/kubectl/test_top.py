"""`top` and `neighbours` over nodes that answer, that do not, and that have only metrics."""

import json
import threading

from cachelet.api.document import to_json
from cachelet.cli.kubectl import printing
from cachelet.tools.kubectl.from_metrics import parse_scrape, usage_between
from tests.kubectl.fleet import AGENTS, PODS, agent, unreachable


def test_the_heaviest_of_all_nodes_come_first_and_a_node_that_does_not_answer_is_named(fleet, plugin):
    fleet.add_node("n1", pages=agent({"a/small": 10**6, "a/huge": 9 * 10**9}))
    fleet.add_node("n2", pages=agent({"b/large": 10**9}))
    fleet.add_node("down", pages=unreachable)
    fleet.add_node("garbled", pages=lambda page: (200, b"<html>"))
    fleet.add_node("agentless")
    fleet.add_node("stranger", pages=lambda page: (401, b"log in first"))
    result = plugin("top -A --interval 0.1 --no-headers")
    expected = [("huge", "n1", "9GB/s"), ("large", "n2", "1GB/s"), ("small", "n1", "1MB/s")]
    assert [(row[1], row[2], row[5]) for row in result.rows()] == expected
    assert [line.split()[5] for line in result.err.splitlines()] == ["agentless:", "down:", "garbled:", "stranger:"]
    assert result.code == 1
    assert len(json.loads(plugin("top -A --interval 0.1 -o json").out)["unanswered"]) == 4


def test_nodes_are_asked_side_by_side_with_progress(fleet, plugin, monkeypatch):
    monkeypatch.setattr(printing, "_LINE_SECONDS", 0)
    all_asked = threading.Barrier(20, timeout=50)
    for number in range(20):
        fleet.add_node(f"n{number}", pages=agent({f"a/p{number}": 1}, all_asked.wait))
    result = plugin("top -A --interval 0.1 --request-timeout 1m --no-headers")
    assert (result.code, len(result.rows())) == (0, 20)
    assert "Measured 10 of 20 nodes\n" in result.err


def test_only_the_nodes_of_the_namespaces_pods_are_asked_unless_a_node_is_named(fleet, plugin):
    fleet.add_node("n1", pages=agent({"default/web": 1, "jobs/hog": 2}))
    fleet.add_node("down", pages=unreachable)
    fleet.add_pod("web", "n1")
    result = plugin("top --interval 0.1 --no-headers")
    assert (result.code, [row[0] for row in result.rows()]) == (0, ["web"])
    assert [row[1] for row in plugin("top --node n1 --interval 0.1 --no-headers").rows()] == ["hog", "web"]


def test_a_tenants_pod_with_the_agents_labels_is_never_asked(fleet, plugin):
    fleet.add_node("n1", pages=agent({"a/forged": 1}))
    fleet.objects[PODS]["n1"] = fleet.objects[AGENTS].pop("n1")
    assert "no agent pod in cachelet-system" in plugin("top -A --interval 0.1").err
    assert not any("proxy" in request.path for request in fleet.requests)


def test_text_from_the_cluster_never_acts_on_the_terminal_or_the_shell(fleet, plugin):
    evil = "\x1b[2J[red]$(reboot)\n{0}"
    fleet.add_node("n1", pages=agent({"default/web": 1, f"jobs/{evil}": 5}), problems=[evil])
    fleet.add_node("n2", pages=lambda page: (500, {"message": evil}))
    fleet.add_pod("web", "n1")
    fleet.add_pod("waiting", "", {"cachelet.io/cache": evil})
    for line in ("nodes -o wide", "top -A --interval 0.1", "explain waiting", "neighbours web --interval 0.1"):
        result = plugin(line)
        assert "\x1b" not in result.out + result.err
        assert r"\x1b[2J[red]$(reboot)\n{0}" in result.out
    assert "throttle -n jobs 'pod/" in result.out.splitlines()[-1]


def test_the_suggested_command_stays_in_the_cluster_that_was_asked(fleet, plugin):
    fleet.add_node("n1", pages=agent({"default/web": 1, "jobs/hog": 5, "jobs/tame": 2}))
    fleet.add_pod("web", "n1")
    last = plugin("--context c neighbours po/web --interval 0.1").out.splitlines()[-1]
    assert last == "  kubectl cachelet throttle -n jobs pod/hog 20% --for 30m --context=c"


def test_a_pod_that_is_not_scheduled_is_explained_by_the_schedulers_words(fleet, plugin):
    unmet = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no free slot"}
    fleet.add_pod("web", "", {"cachelet.io/cache": "25%"}, conditions=[unmet])
    found = json.loads(plugin("explain web -o json").out)
    assert (found["state"], found["message"], found["annotations"]) == (
        "",
        "no free slot",
        {"cachelet.io/cache": "25%"},
    )


def test_two_scrapes_give_rates_and_a_counter_that_started_again_gives_none():
    def scrape(at, steady, restarted):
        lines = ['cachelet_info{simulated="",version="0.1.0"} 1']
        for pod, total in (("steady", steady), ("restarted", restarted)):
            labels = f'namespace="a",pod="{pod}"'
            lines.append(f'cachelet_pod_info{{{labels},class="batch",group="g"}} 1')
            lines.append(f'cachelet_pod_memory_traffic_bytes_total{{{labels},domain="1"}} {total}')
            lines.append(f'cachelet_pod_bandwidth_granted_ratio{{{labels},domain="1"}} 0.29')
        return parse_scrape("\n".join(lines), at)

    pods = to_json(usage_between(scrape(10, 1000, 1000), scrape(12, 5000, 7), None, {}))["pods"]
    assert pods["a/steady"]["domains"] == {"1": {"bytesPerSecond": 2000, "grantedPercent": 29}}
    assert "bytesPerSecond" not in pods["a/restarted"]
