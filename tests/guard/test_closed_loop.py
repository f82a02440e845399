"""The controller against the model of contention, on the benchmark's traces and other seeds."""

from dataclasses import replace

import pytest

from bench import guard_traces as traces
from bench.guard_rules import guard

pytestmark = pytest.mark.parametrize("machine", traces.MACHINES)


def run(machine, trace, **faults):
    settings = traces.MACHINES[machine]
    return traces.simulate(settings, trace, guard(settings), **faults)


def one_hog(demand):
    return traces.Trace(50, [0.4] * len(demand), [traces.Hog("batch", demand)])


@pytest.mark.parametrize("seed", range(50, 55))
def test_a_steady_hog_is_brought_below_high_and_then_left_alone(machine, seed):
    result = run(machine, traces.step(seed, periods=720))
    # Under mba_MBps the kernel itself takes nine periods from 100% to 10%.
    periods = 10 if machine == "mba_MBps" else 3
    assert result.load[traces.STEP_AT] > 0.8
    assert min(result.load[traces.STEP_AT :][: periods + 1]) <= 0.8
    assert result.above < 0.1
    assert result.changes(120) <= 10


def test_a_hog_that_ends_is_released(machine):
    result = run(machine, one_hog([0.7] * 30 + [0] * 30))
    assert result.caps[29]
    assert not any(result.caps[45:])


def test_an_ignored_limit_ends_at_the_floor_and_is_lifted_afterwards(machine):
    result = run(machine, one_hog([0.55] * 90 + [0.1] * 30), ignores_limits=True)
    assert result.caps[89] == {"batch": traces.MACHINES[machine].classes[0].floor}
    assert not result.caps[-1]


def test_batch_gets_back_what_the_services_stop_using(machine):
    result = run(machine, replace(one_hog([0.6] * 90), services=[0.6] * 45 + [0.05] * 45))
    assert result.batch[44] < 0.25
    assert result.batch[-1] > 0.55
