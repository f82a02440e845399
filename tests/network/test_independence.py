"""Neither hook's failure costs a pod what the other gives. On a plain cgroup tree, so no link is touched."""

import subprocess
import sys
import threading

import pytest

from cachelet.pod import Pod, Source
from tests.network.links import limits
from tests.support.hooks import RunningHooks
from tests.support.waiting import wait_for, wait_until_equal

CACHE = {"cachelet.io/cache": "3ways"}
# What each hook says of a valid request here: the network hook's is as far as it gets without a real pod.
SERVED = {"resctrl": ("Applied", ""), "network": ("Degraded", "HostNetwork")}


class TwoHooks(RunningHooks):
    def run(self, annotations):
        pod = Pod("web", "default", "web", {}, annotations, "/kubepods/podweb")
        self.dispatcher.container_starting(Source.NRI, pod)

    def outcome_of(self, name):
        report = self.status.report(name, "web")
        return report and (report.outcome.state, report.outcome.reason)

    def pod(self):
        return wait_for("both hooks' reports", lambda: self.status.pod("web"))


@pytest.fixture
def node(tmp_path):
    with TwoHooks(tmp_path) as node:
        yield node


def crash(*_):
    raise ZeroDivisionError


@pytest.mark.parametrize(
    ("annotations", "served"),
    [(CACHE | limits("fast"), "resctrl"), ({"cachelet.io/cache": "30"} | limits("1M"), "network")],
)
def test_an_invalid_annotation_is_rejected_by_its_own_hook_only(node, annotations, served):
    node.run(annotations)
    report = node.pod()
    assert (report.state, report.reason) == ("Rejected", "InvalidAnnotation")
    assert node.outcome_of(served) == SERVED[served]
    assert ("L3=7 " in f"{report.granted} ") == (served == "resctrl")


@pytest.mark.parametrize(("failing", "other"), [("network", "resctrl"), ("resctrl", "network")])
def test_a_hook_that_raises_is_reported_and_the_other_goes_on(node, monkeypatch, failing, other):
    monkeypatch.setattr(node.hooks[failing], "apply", crash)
    node.run(CACHE | limits("1M"))
    wait_for("the failure", lambda: f"the {failing} hook failed: ZeroDivisionError" in node.pod().message)
    assert node.outcome_of(other) == SERVED[other]
    assert node.status.node().problems == (f"the {failing} hook failed: ZeroDivisionError()",)
    monkeypatch.undo()
    wait_for("the retry", lambda: "failed" not in node.pod().message and not node.status.node().problems)
    wait_until_equal(lambda: node.outcome_of(failing), SERVED[failing])


@pytest.mark.parametrize(("hanging", "other"), [("network", "resctrl"), ("resctrl", "network")])
def test_a_hook_that_hangs_holds_up_neither_the_container_nor_the_other(node, monkeypatch, hanging, other):
    released, apply = threading.Event(), node.hooks[hanging].apply
    monkeypatch.setattr("cachelet.hooks.dispatcher.DEADLINE", 0.05)
    monkeypatch.setattr(node.hooks[hanging], "apply", lambda update: (released.wait(60), apply(update)))
    node.run(CACHE | limits("1M"))
    wait_until_equal(lambda: node.outcome_of(other), SERVED[other])
    assert node.outcome_of(hanging) is None
    released.set()
    wait_until_equal(lambda: node.outcome_of(hanging), SERVED[hanging])


def test_a_failure_in_the_background_is_reported_and_tried_again(node, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(node.hooks["network"], "_enforce", crash)
        pod = Pod("web", "default", "web", {}, CACHE | limits("1M"), "/kubepods/podweb")
        node.dispatcher.pod_running(Source.NRI, pod)
        assert (node.pod().reason, node.outcome_of("resctrl")) == ("InternalError", SERVED["resctrl"])
    wait_until_equal(lambda: node.outcome_of("network"), SERVED["network"])


def test_pods_without_limits_do_not_load_pyroute2():
    script = """
import sys
from types import SimpleNamespace
import cachelet.network.cleanup, cachelet.hooks.network
from cachelet.hooks.network import NetworkHook, Pod, Config, EventLoop, StatusStore, Update

cachelet.hooks.network.Channel = lambda: SimpleNamespace(dump=lambda *_: [])  # a node without links
status = StatusStore(["network"])
hook = NetworkHook(EventLoop(), status, SimpleNamespace(is_plain_tree=lambda: False))
hook.start()
hook.apply(Update(Config(), {"web": Pod("web", "default", "web")}, {"web"}, complete=True))
print(status.report("network", "web").pod.name)
list(hook.sweep())
print("pyroute2" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["web", "False"]
