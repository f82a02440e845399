"""The verdicts, on modelled machines whose truth is known."""

import random
from collections import Counter

import pytest

from cachelet.policy.config import parse_text
from cachelet.tools.verify.samples import (
    UNLIMITED,
    BandwidthSample,
    CacheSample,
    CapacitySample,
    Limit,
    NotMeasured,
    Throughput,
)
from cachelet.tools.verify.verdict import judge_bandwidth, judge_cache, judge_capacity, judge_counters

TENTH = Limit("10%", 0.1)
MI = 1 << 20


def machine(work, counted, *, scale=1.0, rounds=30, noise=0.0, drift=1.0, seed=0, socket=0):
    """At 10% its work and its counters fall to these shares of 20 GB/s. Each round is `drift` times as fast."""
    rng, samples = random.Random(seed), []
    for number in range(rounds):
        for limit, shares in ((UNLIMITED, (1, 1)), (TENTH, (work, counted))):
            full = 20e9 * drift**number
            rate = Throughput(
                full * shares[0] * rng.lognormvariate(0, noise),
                None if counted is None else full * shares[1] * scale * rng.lognormvariate(0, noise),
            )
            samples.append(BandwidthSample(socket, number, limit, rate))
    return samples


@pytest.mark.parametrize(
    ("samples", "effective", "agree"),
    [
        pytest.param(machine(0.1, 0.1), True, True, id="exact"),
        pytest.param(machine(0.45, 0.45), True, True, id="coarse"),
        pytest.param(machine(1, 1), False, True, id="ignored"),
        pytest.param(machine(0.93, 0.93), False, True, id="all but ignored"),
        pytest.param(machine(1, 0.1), False, False, id="only the counters fall"),
        pytest.param(machine(0.1, 1), True, False, id="only the work falls"),
        pytest.param(machine(0.1, 0.1, scale=0.5), True, True, id="counters see only reads"),
        pytest.param(machine(0.1, 0.1, scale=8), True, False, id="counters in another unit"),
        pytest.param(machine(0.1, 0.1, scale=0), True, False, id="counters stand still"),
        pytest.param(machine(0.1, None), True, None, id="no counters"),
        pytest.param(machine(1, 1, drift=0.9), False, True, id="a node that keeps slowing"),
        pytest.param(machine(0.1, 0.1, rounds=6), None, None, id="too few rounds"),
        pytest.param(machine(0.1, 0.1, rounds=7), True, True, id="just enough rounds"),
        pytest.param(machine(0, 0), True, None, id="the work stops"),
        pytest.param(machine(0.1, 0.1) + machine(1, 1, socket=1), False, True, id="one socket ignores it"),
        pytest.param(machine(0.1, 0.1) + machine(1, 1, socket=1, rounds=2), None, None, id="one socket is unknown"),
        pytest.param([], None, None, id="nothing"),
        pytest.param(NotMeasured("no MBA"), None, None, id="not measured"),
    ],
)
def test_bandwidth_is_judged_by_the_work_and_the_counters_against_it(samples, effective, agree):
    assert (judge_bandwidth(samples).effective, judge_counters(samples).agree) == (effective, agree)


def verdicts(work, noise):
    return Counter(judge_bandwidth(machine(work, work, noise=noise, seed=seed)).effective for seed in range(200))


@pytest.mark.parametrize(("work", "truth"), [(0.2, True), (1, False)])
def test_noise_turns_a_verdict_into_cannot_tell_and_never_into_its_opposite(work, truth):
    assert verdicts(work, 0.1) == {truth: 200}
    assert verdicts(work, 1.5).keys() == {truth, None}


def test_a_machine_at_the_threshold_is_seldom_given_a_verdict():
    assert verdicts(0.7, 0.1)[None] >= 190


def test_the_curve_has_the_median_of_each_limit_from_none_downwards():
    outlier = BandwidthSample(0, 99, TENTH, Throughput(900e9))
    curve = judge_bandwidth([outlier, *machine(0.25, 0.5, rounds=8)]).curve
    assert [(p.limit, p.trials, p.bytes_per_second, p.counted_bytes_per_second) for p in curve] == [
        ("none", 8, 20e9, 20e9),
        ("10%", 9, 5e9, 10e9),
    ]


@pytest.mark.parametrize(
    ("wide", "narrow", "effective"),
    [
        (30, [3] * 8, True),
        (30, [30] * 8, False),
        (30, [3, 30] * 4, None),
        (30, [3] * 3, None),
        (4, [4] * 8, None),  # Hardly more than the narrow mask allows anyway.
        (0, [0] * 8, None),
    ],
)
def test_a_mask_is_effective_if_it_lowers_an_occupancy_that_exceeded_it(wide, narrow, effective):
    assert judge_cache([CacheSample(0, wide * MI, each * MI, 3 * MI) for each in narrow]).effective is effective


def test_masks_are_not_called_effective_while_a_socket_could_not_be_read():
    samples = [CacheSample(0, 30 * MI, 3 * MI, 3 * MI)] * 9
    assert (judge_cache(samples, {0}).effective, judge_cache(samples, {0, 1}).effective) == (True, None)


def socket(number, rates, cpu_share=1.0):
    return [CapacitySample(number, Throughput(rate * 1e9, rate * 1.5e9), cpu_share) for rate in rates]


@pytest.mark.parametrize(
    ("samples", "counters_agree", "line"),
    [
        (socket(0, [99, 100, 101]), True, "guard: {capacity: 150GB/s, throttle: [{class: batch}]}"),
        (socket(0, [99, 100, 101]), False, "guard: {capacity: 100GB/s, throttle: [{class: batch}]}"),
        (socket(0, [100] * 3) + socket(1, [80] * 3), None, "guard: {capacity: 80GB/s, throttle: [{class: batch}]}"),
        (socket(0, [0.4] * 3), None, "guard: {capacity: 0.40GB/s, throttle: [{class: batch}]}"),
        (socket(0, [50, 60, 100]), True, ""),
        (socket(0, [100]), True, ""),
        (socket(0, [100] * 3, cpu_share=0.25), True, ""),
        ([], True, ""),
    ],
)
def test_the_line_to_paste_has_the_slowest_socket_and_is_left_out_when_in_doubt(samples, counters_agree, line):
    assert judge_capacity(samples, counters_agree).config == line


def test_a_config_accepts_the_line_to_paste():
    line = judge_capacity(socket(0, [100] * 3), None).config
    assert parse_text(f"classes: {{batch: {{cache: 50%}}}}\n{line}").guard.capacity.bytes_per_second == 100e9
