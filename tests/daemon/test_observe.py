"""What people, the API server and the scheduler are told of an observing node."""

import io
import json

from rich.console import Console

from cachelet.cli.explain_view import draw_explanation
from cachelet.cli.plan_view import draw_plan
from cachelet.cli.status_view import draw_status
from cachelet.cli.top_view import View, draw_usage
from cachelet.kube.conditions import wanted
from cachelet.kube.publisher import resctrl_node_status
from cachelet.monitor.agent_metrics import agent_metrics
from cachelet.monitor.counters import Channel, Quantity
from cachelet.monitor.meter import Use
from cachelet.monitor.reader import Reading
from cachelet.monitor.usage import describe_usage
from cachelet.sim.spec import simulate
from cachelet.tools.explain import explain_pod
from cachelet.tools.plan.node import plan_node
from tests.support.node import SimulatedNode, pod

CLASSES = "classes: {batch: {cache: 2ways, bandwidth: 4GB/s}}\n"


def observing():
    node = SimulatedNode("amd", f"{CLASSES}mode: Observe\nonFailure: Fail")
    node.run(pod("a", class_="batch"), pod("b", class_="batch"), pod("c", bandwidth="4GB/s"), pod("typo", cache="x"))
    return node


def drawn(draw, *arguments):
    draw(Console(file=(out := io.StringIO()), width=80), *arguments)
    return out.getvalue()


def test_the_condition_is_true_for_a_rejected_pod_only_while_the_node_observes():
    node = observing()
    condition = wanted(node.status.pod("typo"), None, gated=True)
    assert (condition.status, condition.reason, node.config.fail) == (True, "Observed", False)
    assert "would be Rejected" in condition.message
    node.configure(CLASSES)
    assert not wanted(node.status.pod("typo"), condition, gated=True).status


def test_status_explain_and_the_metrics_say_what_pods_would_get():
    status = observing().status.node()
    assert "default/typo would be Rejected" in drawn(draw_status, status, False)
    assert "cachelet-class-batch" in drawn(draw_explanation, explain_pod(status, "default/a"), status)
    samples = {(s.name, s.labels.get("state")): s.value for family in agent_metrics(status) for s in family.samples}
    assert [samples["cachelet_pods", state] for state in ("Observed", "Degraded", "Rejected")] == [4, 0, 0]
    assert samples["cachelet_pods_would", "Rejected"] == 1


def test_top_marks_use_above_what_a_pod_would_get_or_share():
    def use(held):
        return Use({Channel(Quantity.OCCUPANCY, 0): held}, {Channel(Quantity.TRAFFIC, 0): 3 * 10**9})

    uses = {"a": use(20 << 20), "b": use(1 << 20), "c": use(1 << 20)}
    usage = describe_usage(observing().status.node(), Reading(2, 1.0, pods=uses, workloads=uses))
    assert [usage.pods[f"default/{uid}"].would.above for uid in "abc"] == [("bandwidth", "cache"), ("bandwidth",), ()]
    rows = [line for line in drawn(draw_usage, usage, View()).splitlines() if "default/" in line]
    assert [row.count("!") for row in rows] == [2, 1, 0, 0]


def test_the_published_config_has_no_key_that_an_older_scheduler_refuses():
    published = resctrl_node_status(observing().status.node())
    assert (published.mode, set(json.loads(published.config))) == ("Observe", {"classes", "onFailure"})


def test_plan_agrees_with_an_observing_node():
    node = observing()
    plan, status = plan_node(simulate("amd"), node.config, list(node.pods.values()), "amd", ()), node.status.node()
    assert (plan.mode, plan.groups, plan.would.groups) == ("Observe", status.groups, status.would.groups)
    for key, planned in plan.pods.items():
        assert (planned.state, planned.would.group) == ("Observed", status.pods[key].would.group)
    assert "class-batch" in drawn(draw_plan, plan)
