"""The condition that a pod should have, from the real hook's reports."""

import errno

import pytest

from cachelet.kube.conditions import wanted
from tests.support.node import SimulatedNode, pod
from tests.support.throttles import throttle


class PodWithCondition:
    """A node whose pod `a` keeps its condition, as the API server would."""

    def __init__(self, gated=True):
        self.node, self.condition, self._gated = SimulatedNode(), None, gated

    def describe_condition(self, starting=False):
        self.condition = wanted(self.node.status.pod("a"), self.condition, self._gated, starting)
        return self.condition and f"{self.condition.status} {self.condition.reason}"

    def after(self, threads=2, **annotations):
        self.node.run(pod("a", **annotations), threads=threads)
        return self.describe_condition()


@pytest.mark.parametrize(("gated", "expected"), [(False, None), (True, "True Unmanaged")])
def test_an_ordinary_pod_has_a_condition_only_for_its_gate(gated, expected):
    assert PodWithCondition(gated).after() == expected


def test_a_pod_that_had_a_condition_keeps_one():
    watched = PodWithCondition(gated=False)
    assert [watched.after(cache="2ways"), watched.after()] == ["True Applied", "True Unmanaged"]


def test_a_gate_stays_shut_until_there_are_threads_to_place():
    assert PodWithCondition().after(cache="2ways", threads=0) is None


def test_a_gate_is_shut_while_a_container_is_yet_to_start():
    watched = PodWithCondition()
    watched.node.run(pod("a", cache="2ways"))
    conditions = [watched.describe_condition(starting) for starting in (True, False, True, False)]
    assert conditions == [None, "True Applied", "False Placing", "True Applied"]


def test_a_gate_is_shut_while_the_kernel_refuses_the_threads():
    watched = PodWithCondition()
    watched.node.tap.fail(errno.EIO, lambda kind, path, *_: kind == "write" and path.endswith("tasks"))
    assert watched.after(cache="2ways") == "False KernelError"
    watched.node.tap.heal()
    watched.node.wait(5)
    assert watched.describe_condition() == "True Applied"


def test_a_gate_shuts_when_another_tool_takes_a_thread():
    watched = PodWithCondition()
    assert watched.after(cache="2ways") == "True Applied"
    watched.node.kernel.mkdir("COS1")
    watched.node.kernel.write("COS1/tasks", f"{watched.node.tids('a')[0]}\n")
    watched.node.sweep()
    assert watched.describe_condition() == "False ForeignGroup"


def test_a_pod_that_gets_only_a_part_is_told_so():
    assert PodWithCondition().after(cache="99ways") == "False TooLarge"


def test_a_pod_that_was_created_mistyped_is_not_ready():
    watched = PodWithCondition()
    assert [watched.after(cache="oops"), watched.after(cache="2ways")] == ["False InvalidAnnotation", "True Applied"]


@pytest.mark.parametrize("before", [{}, {"cache": "2ways"}, {"bandwidth": "30%"}])
def test_a_mistyped_edit_unreadies_no_pod_even_after_a_restart(before):
    watched = PodWithCondition()
    watched.after(**before)
    assert watched.after(cache="oops") == "True EditRejected"
    assert "oops" in (condition := watched.condition).message
    watched.node.restart(complete=False, report=False)
    watched.node.complete = True
    watched.node.send(watched.node.pods)
    watched.describe_condition()
    assert watched.condition == condition


def test_a_mistyped_edit_does_not_ready_a_degraded_pod():
    watched = PodWithCondition()
    watched.after(cache="99ways")
    assert watched.after(cache="oops").startswith("False ")


def test_a_long_value_makes_no_long_message():
    watched = PodWithCondition()
    watched.after(**{f"{'é' * 50}{n}": "1" for n in range(100)}, cache="2ways")
    assert 0 < len(watched.condition.message.encode()) <= 1024


@pytest.mark.parametrize(
    ("edits", "before"),
    [
        ([{}], "True Unmanaged"),
        ([{"cache": "2ways"}], "True Applied"),
        ([{"cache": "64Mi"}], "False TooLarge"),
        ([{"cache": "plenty"}], "False InvalidAnnotation"),
        ([{"cache": "2ways"}, {"cache": "plenty"}], "True EditRejected"),
        ([{}, {"cache": "plenty"}], "True EditRejected"),
    ],
)
@pytest.mark.parametrize(("ceiling", "reason"), [({"bandwidth": "20%"}, "Throttled"), ({"l2": "50%"}, "NotThrottled")])
def test_a_throttle_changes_the_reason_and_never_the_status(edits, before, ceiling, reason):
    watched = PodWithCondition()
    assert [watched.after(**annotations) for annotations in edits][-1] == before
    watched.node.throttle("a", throttle(**ceiling))
    assert watched.describe_condition() == watched.describe_condition() == f"{before.split()[0]} {reason}"
    assert "CacheThrottle incident" in watched.condition.message
    watched.node.throttle("a")
    assert watched.describe_condition() == watched.describe_condition() == before
    assert "CacheThrottle" not in watched.condition.message


def test_a_pod_is_not_called_throttled_while_the_kernel_refuses_its_group():
    watched = PodWithCondition()
    watched.after()
    watched.node.tap.fail(errno.EIO, lambda kind, *_: kind == "mkdir")
    watched.node.throttle("a", throttle())
    assert watched.describe_condition() == "False KernelError"
