"""A bug that makes planning fail is retried and reported, and costs the other pods nothing."""

import logging

import pytest

from cachelet.service.loop import EventLoop
from tests.support.node import SimulatedNode, pod


class ErrorLoggingNode(SimulatedNode):
    loop_class = EventLoop


@pytest.fixture
def node():
    node = ErrorLoggingNode("skx")
    node.run(pod("old", cache="50%"))
    return node


def break_planning(monkeypatch, step):
    monkeypatch.setattr(f"cachelet.control.planning.{step}", lambda *_: 1 / 0)


@pytest.mark.parametrize("step", ["plan_in_mode", "current_workloads"])
def test_a_new_pod_is_told_meanwhile_and_placed_without_a_sweep(node, monkeypatch, step):
    break_planning(monkeypatch, step)
    node.run(pod("new", cache="25%"))
    assert (node.outcome("new"), node.outcome("old")) == ("Degraded InternalError", "Applied")
    assert node.status.node().problems == ("cannot plan this node: ZeroDivisionError('division by zero')",)
    monkeypatch.undo()
    node.wait(1)
    assert (node.outcome("new"), node.gets("new"), node.status.node().problems) == ("Applied", "L3=7 MB=100", ())


def test_an_edit_is_not_called_applied_before_it_is_planned(node, monkeypatch):
    break_planning(monkeypatch, "plan_in_mode")
    node.run(pod("old", cache="25%"))
    assert (node.outcome("old"), node.report("old").in_force) == ("Degraded InternalError", False)
    monkeypatch.undo()
    node.wait(1)
    assert (node.outcome("old"), node.gets("old")) == ("Applied", "L3=7 MB=100")


def test_a_repair_that_cannot_be_planned_is_tried_again(node, monkeypatch):
    break_planning(monkeypatch, "plan_in_mode")
    node.kernel.write(f"{node.group_of('old')}/schemata", "L3:0=1\n")
    node.wait(0.1)
    assert node.gets("old") != "L3=3f MB=100"
    monkeypatch.undo()
    node.wait(1)
    assert node.gets("old") == "L3=3f MB=100"


def test_a_lasting_failure_is_logged_once_backed_off_from_and_stops_no_container_of_another_pod(
    node, monkeypatch, caplog
):
    attempts = []
    monkeypatch.setattr("cachelet.control.planning.plan_in_mode", lambda _: attempts.append(node.now) or 1 / 0)
    node.run(pod("new", cache="25%"))
    node.wait(600)
    assert 5 < len(attempts) < 25
    assert sum(record.levelno >= logging.WARNING for record in caplog.records) == 1
    node.cgroups.members["old"].add(node.threads.spawn())
    node.run(node.pods["old"])
    assert node.gets("old") == "L3=3f MB=100"
