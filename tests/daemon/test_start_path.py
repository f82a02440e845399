"""Which hooks a starting container waits for."""

import threading
from dataclasses import replace

import pytest

from cachelet.control.cgroups import Cgroups
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.hooks.dispatcher import Dispatcher
from cachelet.hooks.network import NetworkHook
from cachelet.hooks.resctrl import ResctrlHook
from cachelet.pod import Pod, Source
from cachelet.policy.config import Config, parse_text
from cachelet.sim.spec import simulate
from tests.network.links import limits
from tests.support.waiting import wait_for

WEB = Pod("web", "default", "web", {}, {"cachelet.io/cache": "3ways"}, "/kubepods/podweb")


@pytest.fixture
def dispatcher(tmp_path):
    (tmp_path / "kubepods/podweb").mkdir(parents=True)
    cgroups = Cgroups(tmp_path)
    hooks = [ResctrlHook(simulate("skx"), cgroups, DefaultGroupBackup(None)), NetworkHook(cgroups)]
    dispatcher = Dispatcher(hooks, Config(), sweep_interval=3600)
    dispatcher.start()
    dispatcher.container_creating(Source.GRPC, WEB)  # waits for both hooks
    yield dispatcher
    dispatcher.stop()


@pytest.mark.parametrize("news", ["an annotation", "a ceiling"])
def test_a_container_waits_for_network_limits_that_have_only_just_come(dispatcher, monkeypatch, news):
    network, released, pod = dispatcher.hooks[1], threading.Event(), WEB
    apply = network.apply
    monkeypatch.setattr("cachelet.hooks.dispatcher.DEADLINE", 0.05)
    monkeypatch.setattr(network, "apply", lambda update: (released.wait(60), apply(update)))
    if news == "a ceiling":
        dispatcher.configure(parse_text("namespaces: [{match: ['*'], ceiling: {network: {egress: 1M}}}]"))
    else:
        pod = replace(WEB, annotations=limits("1M"))
    dispatcher.container_starting(Source.NRI, pod)
    assert dispatcher.is_overdue("web")
    released.set()
    wait_for("the network hook", lambda: not dispatcher.is_overdue("web"))
