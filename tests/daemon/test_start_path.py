"""Which hooks a starting container waits for."""

import threading
from dataclasses import replace

import pytest

from cachelet.pod import Pod, Source
from cachelet.policy.config import parse_text
from tests.network.links import limits
from tests.support.hooks import RunningHooks
from tests.support.waiting import wait_for

WEB = Pod("web", "default", "web", {}, {"cachelet.io/cache": "3ways"}, "/kubepods/podweb")


@pytest.fixture
def agent(tmp_path, monkeypatch):
    monkeypatch.setattr("cachelet.hooks.dispatcher.DEADLINE", 60)
    with RunningHooks(tmp_path) as agent:
        agent.dispatcher.container_creating(Source.GRPC, WEB)
        yield agent


def test_every_hook_has_seen_a_container_when_its_start_is_answered(agent):
    agent.dispatcher.container_starting(Source.NRI, WEB)
    assert [agent.status.report(hook, "web").pod.started for hook in agent.hooks] == [True, True]


@pytest.mark.parametrize("change", ["an annotation", "a ceiling"])
def test_a_container_waits_for_network_limits_that_have_only_just_come(agent, monkeypatch, change):
    network, released, pod = agent.hooks["network"], threading.Event(), WEB
    apply = network.apply
    monkeypatch.setattr("cachelet.hooks.dispatcher.DEADLINE", 0.05)
    monkeypatch.setattr(network, "apply", lambda update: (released.wait(60), apply(update)))
    if change == "a ceiling":
        agent.dispatcher.configure(parse_text("namespaces: [{match: ['*'], ceiling: {network: {egress: 1M}}}]"))
    else:
        pod = replace(WEB, annotations=limits("1M"))
    agent.dispatcher.container_starting(Source.NRI, pod)
    assert agent.status.pod("web").overdue
    released.set()
    wait_for("the network hook", lambda: not agent.status.pod("web").overdue)
