"""Neither hook's trouble costs a pod what the other gives. On a plain cgroup tree, so no link is touched."""

import subprocess
import sys
import threading

import pytest

from cachelet.control.cgroups import Cgroups
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.hooks.dispatcher import Dispatcher
from cachelet.hooks.network import NetworkHook
from cachelet.hooks.resctrl import ResctrlHook
from cachelet.pod import Pod, Source
from cachelet.policy.config import Config
from cachelet.sim.spec import simulate
from tests.network.links import limits
from tests.support.waiting import wait_for, wait_until_equal

CACHE = {"cachelet.io/cache": "3ways"}
# What each hook says of a valid request here: the network hook's is as far as it gets without a real pod.
SERVED = {"resctrl": ("Applied", ""), "network": ("Degraded", "HostNetwork")}


class Node:
    def __init__(self, root):
        (root / "kubepods/podweb").mkdir(parents=True)
        cgroups = Cgroups(root)
        self.hooks = {
            "resctrl": ResctrlHook(simulate("skx"), cgroups, DefaultGroupBackup(None)),
            "network": NetworkHook(cgroups),
        }
        self.dispatcher = Dispatcher(list(self.hooks.values()), Config(), sweep_interval=3600)

    def run(self, annotations):
        pod = Pod("web", "default", "web", {}, annotations, "/kubepods/podweb")
        self.dispatcher.container_starting(Source.NRI, pod)

    def word_of(self, name):
        report = self.hooks[name].report("web")
        return report and (report.outcome.state, report.outcome.reason)

    def report(self):
        return wait_for("both hooks' word", lambda: self.dispatcher.report("web"))


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path)
    node.dispatcher.start()
    yield node
    node.dispatcher.stop()


def crash(*_):
    raise ZeroDivisionError


@pytest.mark.parametrize(
    ("annotations", "served"),
    [(CACHE | limits("fast"), "resctrl"), ({"cachelet.io/cache": "30"} | limits("1M"), "network")],
)
def test_an_invalid_annotation_is_rejected_by_its_own_hook_only(node, annotations, served):
    node.run(annotations)
    report = node.report()
    assert (report.outcome.state, report.outcome.reason) == ("Rejected", "InvalidAnnotation")
    assert node.word_of(served) == SERVED[served]
    assert ("L3=7 " in f"{report.granted} ") == (served == "resctrl")


@pytest.mark.parametrize(("failing", "other"), [("network", "resctrl"), ("resctrl", "network")])
def test_a_hook_that_raises_is_reported_and_the_other_goes_on(node, monkeypatch, failing, other):
    monkeypatch.setattr(node.hooks[failing], "apply", crash)
    node.run(CACHE | limits("1M"))
    wait_for("the failure", lambda: f"the {failing} hook failed: ZeroDivisionError" in node.report().outcome.message)
    assert node.word_of(other) == SERVED[other]


@pytest.mark.parametrize(("hanging", "other"), [("network", "resctrl"), ("resctrl", "network")])
def test_a_hook_that_hangs_holds_up_neither_the_container_nor_the_other(node, monkeypatch, hanging, other):
    released, apply = threading.Event(), node.hooks[hanging].apply
    monkeypatch.setattr("cachelet.hooks.dispatcher.DEADLINE", 0.05)
    monkeypatch.setattr(node.hooks[hanging], "apply", lambda update: (released.wait(60), apply(update)))
    node.run(CACHE | limits("1M"))
    wait_until_equal(lambda: node.word_of(other), SERVED[other])
    assert node.word_of(hanging) is None
    released.set()
    wait_until_equal(lambda: node.word_of(hanging), SERVED[hanging])


def test_a_failure_in_the_background_is_reported_and_tried_again(node, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(node.hooks["network"], "_enforce", crash)
        pod = Pod("web", "default", "web", {}, CACHE | limits("1M"), "/kubepods/podweb")
        node.dispatcher.pod_running(Source.NRI, pod)
        assert (node.report().outcome.reason, node.word_of("resctrl")) == ("InternalError", SERVED["resctrl"])
    wait_until_equal(lambda: node.word_of("network"), SERVED["network"])


def test_pods_without_limits_do_not_load_pyroute2():
    script = """
import sys
from cachelet.hooks.network import NetworkHook, Pod, Config, EventLoop, Update
from types import SimpleNamespace
import cachelet.network.cleanup, cachelet.hooks.network

cachelet.hooks.network.Channel = lambda: SimpleNamespace(dump=lambda *_: [])  # a node without links
hook = NetworkHook(SimpleNamespace(is_plain_tree=lambda: False))
hook.start(EventLoop(), print)
hook.apply(Update(Config(), {"web": Pod("web", "default", "web")}, {"web"}, complete=True))
list(hook.sweep())
print("pyroute2" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["web", "False"]
