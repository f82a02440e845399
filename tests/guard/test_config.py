"""The guard's config, the nodes that it cannot work on, and what it changes in a plan."""

import pytest

from cachelet.errors import InputError
from cachelet.planner.layout import Cap
from cachelet.policy.config import parse_text
from cachelet.policy.node import Policy
from cachelet.resctrl.hardware import discover
from cachelet.sim.spec import simulate
from tests.support.node import pod
from tests.support.planning import PlannedNode

CLASSES = "classes: {batch: {cache: 50%}, slow: {network: {egress: 1M}}}\n"
VALID = "capacity: 100GB/s, throttle: [{class: batch}]"


@pytest.mark.parametrize(
    ("guard", "error"),
    [
        ("throttle: [{class: batch}]", "guard.capacity: is required"),
        ("capacity: 100GB/s", "guard.throttle: is required"),
        ("capacity: 100GB/s, throttle: [{class: bach}]", "there is no class .bach.*batch"),
        ("capacity: 100GB/s, throttle: [{class: slow}]", "only network limits"),
        ("capacity: 100GB/s, throttle: [{class: batch}, {class: batch}]", "listed twice"),
        (f"{VALID}, high: 60%", r"guard.high: low \(70%\) must be below high \(60%\)"),
        (f"{VALID}, high: 0.8", "guard.high: expected a percentage"),
        (f"{VALID}, protect: [batch]", "also under throttle"),
    ],
)
def test_a_bad_guard_is_refused_with_its_cause(guard, error):
    with pytest.raises(InputError, match=error):
        parse_text(f"{CLASSES}guard: {{{guard}}}")


@pytest.mark.parametrize(
    ("machine", "floor", "cause"),
    [("hsw", "10%", "no memory bandwidth allocation"), ("skx", "1GB/s", "bandwidthCapacity")],
)
def test_a_node_that_cannot_run_the_guard_says_why(machine, floor, cause):
    config = parse_text(f"{CLASSES}guard: {{capacity: 9GB/s, throttle: [{{class: batch, floor: {floor}}}]}}")
    policy = Policy(config, discover(simulate(machine)))
    assert not policy.guard_floors
    assert any(problem.startswith("guard: it is off") and cause in problem for problem in policy.problems)


def test_a_ceiling_is_no_way_out_and_its_other_pods_are_spared():
    config = f'{CLASSES}guard: {{{VALID}}}\nnamespaces: [{{match: "*", ceiling: {{cache: 2ways}}}}]'
    node = PlannedNode("skx", config).run(pod("hog", class_="batch"), pod("other"))
    node.replan(caps=(Cap("batch", {0: 20, 1: 20}),))
    assert (node.gets("hog"), node.gets("other")) == ("L3=3 MB=20", "L3=3 MB=100")
