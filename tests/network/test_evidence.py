"""What a pod's counters prove about its limit."""

import pytest

from cachelet.network.evidence import Evidence, Sample

MB = 1_000_000


def after(*samples: tuple[float, int, int]) -> Evidence:
    """Each sample is the time, the bytes in all, and those that went through the limit."""
    evidence = Evidence()
    for now, total, limited in samples:
        evidence.add(Sample(total, limited, total), now)
    return evidence


@pytest.mark.parametrize(
    ("total", "limited", "passed", "bypassed"),
    [(2000, 0, False, False), (MB, MB, True, False), (100 * MB, 95 * MB, True, False), (MB, MB // 2, False, True)],
)
def test_only_a_clear_difference_is_a_bypass(total, limited, passed, bypassed):
    evidence = after((0, 0, 0), (2, total, limited))
    assert (evidence.passed, evidence.bypassed) == (passed, bypassed)


def test_a_trickle_adds_up():
    assert after(*((second, 2000 * second, 0) for second in range(30))).bypassed


def test_traffic_between_the_readings_is_no_bypass():
    evidence = after((0, 0, 0))
    evidence.add(Sample(0, 0, 50 * MB), 2)
    assert not evidence.bypassed


def test_a_new_filter_counts_from_zero():
    assert not after((0, 9 * MB, 9 * MB), (2, 10 * MB, 0), (4, 11 * MB, MB)).bypassed


def test_a_bypass_is_forgotten_only_after_minutes_and_traffic_that_passed():
    bypass = [(0, 0, 0), (2, MB, 0)]
    assert after(*bypass, (4, 2 * MB, MB)).bypassed
    assert after(*bypass, (900, MB, 0)).bypassed
    assert not after(*bypass, (900, 2 * MB, MB)).bypassed
