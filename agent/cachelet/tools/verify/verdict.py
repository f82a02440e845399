"""From samples to verdicts, without I/O.

A verdict compares two trials of each round, and asks on which side of a threshold the median of those ratios lies. It
uses the sign test, which assumes nothing about the shape of the noise. If chance could explain the rounds, the answer
is "cannot tell". Bandwidth is judged by the work alone, because counters may fall while nothing slows.
"""

from collections.abc import Callable, Sequence, Set
from math import comb
from statistics import median
from typing import NamedTuple, TypeVar

from cachelet.api.verify import (
    BandwidthResult,
    CacheResult,
    CapacityResult,
    CountersResult,
    CurvePoint,
    SocketCapacity,
)
from cachelet.policy.units import format_bytes
from cachelet.tools.verify.samples import (
    UNLIMITED,
    BandwidthSample,
    CacheSample,
    CapacitySample,
    Limit,
    NotMeasured,
    Throughput,
)

MIN_ROUNDS = 7  # With fewer, even rounds that all agree would do so by chance more often than `_RISK`.

_RISK = 0.01  # of a wrong verdict, when the true median is right at the threshold
_NOISY = "the trials are too few or too noisy; try a quieter node, or more --seconds"
_SHAPE_TOLERANCE = 1.5
# Some counters see only reads, and some see each written line read first, so they are right within these bounds.
_SCALE_BOUNDS = (0.35, 2.0)
_MIN_CPU_SHARE = 0.8
_MAX_CAPACITY_SPREAD = 1.25

_Sample = TypeVar("_Sample", BandwidthSample, CacheSample, CapacitySample)


class _Finding(NamedTuple):
    good: bool | None
    message: str


def judge_bandwidth(samples: Sequence[BandwidthSample] | NotMeasured) -> BandwidthResult:
    finding = _worst_socket(samples, _bandwidth)
    return BandwidthResult(*finding, () if isinstance(samples, NotMeasured) else _curve(samples))


def judge_counters(samples: Sequence[BandwidthSample] | NotMeasured) -> CountersResult:
    return CountersResult(*_worst_socket(samples, _counters))


def judge_cache(samples: Sequence[CacheSample] | NotMeasured, sockets: Set[int] = frozenset()) -> CacheResult:
    """Masks are called effective only if they were measured on all of `sockets`."""
    finding = _worst_socket(samples, _cache)
    if finding.good and not isinstance(samples, NotMeasured) and (unread := sockets - _by_socket(samples).keys()):
        return CacheResult(None, f"the occupancy counters of socket {min(unread)} could not be read")
    return CacheResult(*finding)


def judge_capacity(samples: Sequence[CapacitySample], counters_agree: bool | None) -> CapacityResult:
    """The guard compares the counters with the capacity, so it is in their terms wherever they can be trusted."""
    if not samples:
        return CapacityResult(_NOISY)
    by_counters = counters_agree and all(sample.rate.counted for sample in samples)
    sockets, doubt = [], ""
    for socket, own in _by_socket(samples).items():
        rates = [(by_counters and sample.rate.counted) or sample.rate.work for sample in own]
        sockets.append(SocketCapacity(socket, round(median(rates))))
        if (share := median(sample.cpu_share for sample in own)) < _MIN_CPU_SHARE:
            doubt = f"the work got only {share:.0%} of socket {socket}'s CPU time, so its memory may carry more"
        elif len(rates) < 3 or max(rates) >= median(rates) * _MAX_CAPACITY_SPREAD:
            doubt = _NOISY
    if doubt:
        return CapacityResult(doubt, tuple(sockets))
    lowest = min(socket.bytes_per_second for socket in sockets) / 1e9
    line = f"guard: {{capacity: {lowest:.{0 if lowest >= 10 else 2}f}GB/s, throttle: [{{class: batch}}]}}"
    source = "the counters" if by_counters else "the work's own count, as the counters are not confirmed"
    return CapacityResult(f"with every CPU copying, by {source}", tuple(sockets), line)


def _by_socket(samples: Sequence[_Sample]) -> dict[int, list[_Sample]]:
    return {socket: [s for s in samples if s.socket == socket] for socket in sorted({s.socket for s in samples})}


def _worst_socket(samples: Sequence[_Sample] | NotMeasured, judge: Callable[[list[_Sample]], _Finding]) -> _Finding:
    if isinstance(samples, NotMeasured):
        return _Finding(None, samples.why)
    findings = {socket: judge(own) for socket, own in _by_socket(samples).items()}
    if not findings:
        return _Finding(None, _NOISY)
    socket = min(findings, key=lambda socket: (False, None, True).index(findings[socket].good))
    good, message = findings[socket]
    return _Finding(good, f"on socket {socket}, {message}" if len(findings) > 1 else message)


def _is_below(ratios: Sequence[float], threshold: float) -> bool | None:
    """Whether the median is below the threshold, or None if the ratios could fall as they do by chance."""
    below = sum(ratio < threshold for ratio in ratios)
    dissenting = min(below, len(ratios) - below)
    chance = sum(comb(len(ratios), count) for count in range(dissenting + 1)) / (1 << len(ratios))
    return below > dissenting if chance <= _RISK else None


def _threshold(share: float) -> float:
    """Hardware is coarse, so a limit counts as effective if it takes away a third of what it should."""
    return 1 - (1 - share) / 3


def _lowest_limit(samples: Sequence[BandwidthSample]) -> tuple[Limit, list[tuple[Throughput, Throughput]]]:
    """The lowest limit, and each round's throughput under it and without a limit."""
    limit = min((sample.limit for sample in samples), key=lambda limit: limit.share)
    free = {sample.round: sample.rate for sample in samples if sample.limit == UNLIMITED and sample.rate.work}
    return limit, [(s.rate, free[s.round]) for s in samples if s.limit == limit != UNLIMITED and s.round in free]


def _bandwidth(samples: list[BandwidthSample]) -> _Finding:
    limit, pairs = _lowest_limit(samples)
    ratios = [limited.work / free.work for limited, free in pairs]
    effective = _is_below(ratios, _threshold(limit.share))
    if effective is None:
        return _Finding(None, _NOISY)
    return _Finding(effective, f"under a limit of {limit.label} the work ran at {median(ratios):.0%} of its full speed")


def _counters(samples: list[BandwidthSample]) -> _Finding:
    limit, pairs = _lowest_limit(samples)
    falls = [
        (limited.counted / free.counted, limited.work / free.work)
        for limited, free in pairs
        if limited.work and limited.counted is not None and free.counted
    ]
    scales = [free.counted / free.work for _, free in pairs if free.counted is not None]
    if not scales:
        return _Finding(None, "this node has no traffic counter that is free and could be read" if pairs else _NOISY)
    shape = _is_between([counted / work for counted, work in falls], 1 / _SHAPE_TOLERANCE, _SHAPE_TOLERANCE)
    if shape is False:
        counted, work = map(median, zip(*falls, strict=True))
        return _Finding(
            False, f"at {limit.label} they show {counted:.0%} of full speed, but the work ran at {work:.0%}"
        )
    scale = _is_between(scales, *_SCALE_BOUNDS)
    if scale is False or (scale and shape):
        return _Finding(scale, f"they count {median(scales):.2f} bytes for each byte that the work reads or writes")
    return _Finding(None, _NOISY)


def _is_between(ratios: Sequence[float], low: float, high: float) -> bool | None:
    sides = _is_below(ratios, low), _is_below(ratios, high)
    if sides[0] is True or sides[1] is False:
        return False
    return None if None in sides else True


def _cache(samples: list[CacheSample]) -> _Finding:
    wide, narrow = median(s.wide for s in samples), median(s.narrow for s in samples)
    allowed = samples[0].allowed
    if wide < 2 * allowed:
        return _Finding(None, f"the work occupied only {format_bytes(wide)}, too little for a mask to cut")
    effective = _is_below([s.narrow / s.wide for s in samples if s.wide], _threshold(allowed / wide))
    if effective is None:
        return _Finding(None, _NOISY)
    under = f"{format_bytes(narrow)} under a mask of {format_bytes(allowed)}"
    return _Finding(effective, f"the work occupied {under}, and {format_bytes(wide)} without it")


def _curve(samples: Sequence[BandwidthSample]) -> tuple[CurvePoint, ...]:
    points = []
    for socket, own in _by_socket(samples).items():
        for limit in sorted({sample.limit for sample in own}, key=lambda limit: -limit.share):
            rates = [sample.rate for sample in own if sample.limit == limit]
            counted = [rate.counted for rate in rates if rate.counted is not None]
            work = round(median(rate.work for rate in rates))
            points.append(
                CurvePoint(socket, limit.label, len(rates), work, round(median(counted)) if counted else None)
            )
    return tuple(points)
