"""The controller, one period at a time. The socket can move 100 GB/s, and a change aims at 77.5."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachelet.guard.controller import resume, step
from cachelet.guard.values import Phase, Quality, Settings, SocketReading, ThrottledClass
from cachelet.resctrl.hardware import Bandwidth, Unit

GB = 1e9


def settings_for(bandwidth, floor):
    classes = tuple(ThrottledClass(name, floor, bandwidth.maximum) for name in ("batch", "bronze"))
    return Settings(bandwidth, 100 * GB, 0.8, 0.7, classes)


INTEL = settings_for(Bandwidth((0, 1), Unit.PERCENT, 10, 10, 100, per_core=True), 10)
AMD = settings_for(Bandwidth((0, 1), Unit.EIGHTHS, 1, 1, 2048, per_core=False), 8)
MBPS = settings_for(Bandwidth((0, 1), Unit.MIBPS, 1, 1, 2**32 - 1, per_core=False), 1000)
MPAM = settings_for(Bandwidth((0, 1), Unit.PERCENT, 1, 1, 100, per_core=False), 2)


def reading(total, **classes):
    rates = {name: value if isinstance(value, tuple) else (value,) for name, value in classes.items()}
    return SocketReading(total * GB, {name: tuple(r * GB for r in each) for name, each in rates.items()})


def run(settings, readings, caps=None):
    """Returns socket 0's caps after each reading, and its last phase."""
    state, history = resume({0: caps or {}}), []
    for each in readings:
        state, found, reports = step(settings, state, {0: each})
        history.append(found.get(0, {}))
    return history, reports[0].phase


@pytest.mark.parametrize(
    ("settings", "seen", "caps"),
    [
        (INTEL, reading(80, batch=40), {}),
        (INTEL, reading(90, batch=40, bronze=40), {"batch": 60}),
        (INTEL, reading(90, batch=4, bronze=40), {"batch": 10, "bronze": 70}),
        (INTEL, reading(90, batch=0.1, bronze=40), {"bronze": 60}),
        (AMD, reading(90, batch=(20, 20)), {"batch": 110}),
        (AMD, reading(90, batch=(38, 2)), {"batch": 204}),
        (MBPS, reading(90, batch=40), {"batch": int(27.5 * GB / 2**20)}),
        (MPAM, reading(90, batch=40), {"batch": 27}),
    ],
)
def test_the_first_cut_takes_the_excess_from_the_classes_in_order(settings, seen, caps):
    assert run(settings, [seen])[0] == [caps]


def test_only_the_contended_socket_is_throttled():
    _, caps, reports = step(INTEL, resume({}), {0: reading(50, batch=40), 1: reading(90, batch=40)})
    assert caps == {1: {"batch": 60}}
    assert [report.phase for report in reports.values()] == [Phase.IDLE, Phase.THROTTLING]


def test_classes_are_released_in_reverse():
    history, phase = run(INTEL, [reading(20, batch=2, bronze=2)] * 3, {"batch": 10, "bronze": 10})
    assert (history, phase) == ([{"batch": 10, "bronze": 10}, {"batch": 10}, {}], Phase.IDLE)


def test_nothing_changes_between_the_marks():
    assert run(INTEL, [reading(75, batch=5)] * 500, {"batch": 30})[0] == [{"batch": 30}] * 500


@pytest.mark.parametrize("quality", [Quality.MISSING, Quality.STALE, Quality.PARTIAL])
@pytest.mark.parametrize("total", [10, 99])
def test_it_holds_still_on_a_bad_reading(quality, total):
    bad = replace(reading(total, batch=9), quality=quality)
    assert run(INTEL, [bad] * 5, {"batch": 30}) == ([{"batch": 30}] * 5, Phase.HOLDING)


def test_a_socket_without_a_reading_keeps_its_caps():
    _, caps, reports = step(INTEL, resume({1: {"batch": 30}}), {})
    assert (caps, reports[1].quality) == ({1: {"batch": 30}}, Quality.MISSING)


def test_it_says_when_nothing_is_left_to_take():
    assert run(INTEL, [reading(90, batch=9)], {"batch": 10}) == ([{"batch": 10}], Phase.AT_FLOORS)
    assert run(INTEL, [reading(90)]) == ([{}], Phase.AT_FLOORS)


def test_a_socket_without_a_protected_class_is_left_alone():
    assert run(INTEL, [replace(reading(99, batch=50), protected=False)], {"batch": 30}) == ([{}], Phase.IDLE)


def test_percentages_that_did_nothing_are_skipped_in_the_next_episode():
    over, calm = reading(90, batch=40), reading(20, batch=2)
    history, _ = run(INTEL, [over, over, reading(72, batch=22), calm, calm, over])
    assert (history[0], history[-2]) == ({"batch": 60}, {})
    assert history[-1] == {"batch": 40}


def test_the_kernels_own_loop_is_given_time():
    history, _ = run(MBPS, [reading(90, batch=40, bronze=20)] * 11)
    assert history[:10] == [history[0]] * 10
    assert history[10]["batch"] < history[0]["batch"]


def test_observing_does_not_take_an_unapplied_cap_for_a_dead_step():
    history, _ = run(replace(INTEL, observe=True), [reading(90, batch=40)] * 4 + [reading(60, batch=40)] * 2)
    assert history == [{"batch": 60}] * 5 + [{}]


def test_found_caps_are_fitted_to_the_config():
    settings = replace(INTEL, classes=(ThrottledClass("batch", 30, 100), ThrottledClass("bronze", 10, 50)))
    assert run(settings, [reading(75)], {"batch": 10, "bronze": 50, "gone": 20})[0] == [{"batch": 30}]


RATES = st.lists(st.floats(0, 40 * GB), max_size=3).map(tuple)
READINGS = st.builds(
    lambda rest, batch, bronze, quality: SocketReading(
        rest + sum(batch) + sum(bronze), {"batch": batch, "bronze": bronze}, quality
    ),
    st.floats(0, 90 * GB),
    RATES,
    RATES,
    st.sampled_from([Quality.COMPLETE] * 6 + [Quality.PARTIAL]),
)


@given(st.sampled_from([INTEL, AMD, MBPS, MPAM]), st.lists(READINGS, min_size=1, max_size=30))
def test_any_readings_keep_the_floors_the_marks_and_the_order(settings, readings):
    floor, limit = settings.classes[0].floor, settings.classes[0].limit
    before = {"batch": limit, "bronze": limit}
    for seen, caps in zip(readings, run(settings, readings)[0], strict=True):
        after = {name: caps.get(name, limit) for name in before}
        for name, level in after.items():
            assert floor <= level <= limit
            assert level % settings.bandwidth.step == 0
            if level < before[name]:
                assert seen.total > 80 * GB
                assert sum(seen.classes[name]) >= GB
            if level > before[name]:
                assert seen.total < 70 * GB
        if after["bronze"] < before["bronze"]:
            assert after["batch"] == floor or sum(seen.classes["batch"]) < GB
        if after["batch"] > before["batch"]:
            assert after["bronze"] == limit
        before = after
