"""The commands against the answers of an older and a newer agent."""

import itertools
import json

import pytest

from cachelet.runtime.client import AgentClient
from tests.support.paths import ROOT

RELEASED = ROOT / "tests/data/releases/21cb34e/output"
TOP = ("top", "--interval", "0.1")


@pytest.fixture
def answers(monkeypatch):
    """The status and the usage that release 0.1.0 really sent. The client returns them, with a test's changes."""
    status, usage = (json.loads((RELEASED / f"{name}.json").read_text()) for name in ("status", "top"))
    readings = itertools.count(1)
    monkeypatch.setattr(AgentClient, "status", lambda _: status)
    monkeypatch.setattr(AgentClient, "usage", lambda _: usage | {"reading": next(readings)})
    return status, usage


def test_the_tables_show_what_a_released_daemon_sends(cachelet, answers):
    pod = answers[0]["pods"]["ci/greedy"]
    assert f"ci/greedy Degraded {pod['group']}" in cachelet("status").unwrapped
    explained = cachelet("explain", "greedy").unwrapped
    assert "L3 8 ways (8Mi): ways 3-10, mask 7f8 asked 100%, from cachelet.io/cache" in explained
    assert "Monitored yes" in explained
    assert "What to do Ask for no more than the ceiling" in explained
    assert "ci/greedy" in cachelet(*TOP, "--once").out


@pytest.mark.parametrize(("pod", "recording"), [("greedy", "explain-degraded"), ("shared-a", "explain-applied")])
def test_explain_has_the_released_values_with_a_released_daemon(cachelet, answers, pod, recording):
    released = json.loads((RELEASED / f"{recording}.json").read_text())["values"]
    assert released
    assert cachelet("explain", pod, "-o", "json").json["values"] == [value | {"rounding": ""} for value in released]


def test_a_limit_that_does_not_hold_is_shown_although_a_released_daemon_gives_the_pod_no_cause(cachelet, answers):
    answers[0]["pods"]["ci/greedy"]["limitHolding"] = False
    assert "Warning its bandwidth limit is not holding" in cachelet("explain", "greedy").unwrapped


def test_json_keeps_the_keys_that_this_release_does_not_know(cachelet, answers):
    status, usage = answers
    pod = status["pods"]["ci/greedy"]
    for part in (status, pod, pod["monitoring"], pod["notes"][0], usage, usage["pods"]["ci/greedy"]):
        part["added"] = {"by": ["a hook"]}

    assert cachelet("status", "-o", "json").json == status
    explained = cachelet("explain", "greedy", "-o", "json").json
    assert explained["added"] == explained["monitoring"]["added"] == explained["notes"][0]["added"] == pod["added"]
    assert explained["notes"][0]["remedy"]
    top = cachelet(*TOP, "greedy", "-o", "json").json
    assert (top["added"], top["pods"]) == (usage["added"], {"ci/greedy": usage["pods"]["ci/greedy"]})
    assert [cachelet(*words).code for words in (["status"], ["explain", "greedy"], [*TOP, "--once"])] == [0, 0, 0]


def test_an_answer_of_another_shape_gets_one_line_that_names_the_key(cachelet, answers):
    answers[0]["slots"]["free"] = "many"
    for words in (["status"], ["explain", "greedy"], ["debug", "list"]):
        assert "slots.free" in cachelet(*words).error_line(1)
    assert cachelet("status", "-o", "json").json["slots"]["free"] == "many"
