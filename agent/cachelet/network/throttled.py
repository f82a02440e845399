"""What throttles change in a pod's network limits, and in the report of them. Nothing in here does I/O."""

from collections.abc import Sequence
from dataclasses import replace

from cachelet.network.request import Grant
from cachelet.outcome import APPLIED, State
from cachelet.policy.throttle import Throttle
from cachelet.status.report import Report


def tighten(grant: Grant, throttles: Sequence[Throttle]) -> Grant:
    limits = grant.limits
    for throttle in throttles:
        limits = limits.within(throttle.network)
    return Grant(limits, APPLIED.noting(grant.outcome.notes), grant.applied) if limits != grant.limits else grant


def noting(report: Report, unthrottled: Grant, throttles: Sequence[Throttle]) -> Report:
    """A pod whose only limits are a throttle's is not Degraded if they cannot be set."""
    limiting = [throttle for throttle in throttles if throttle.network]
    if not limiting or report.outcome.state is State.OBSERVED:
        return report
    obstacles = [note.message for note in report.outcome.notes if note not in unthrottled.outcome.notes]
    if not obstacles:
        return replace(report, outcome=report.outcome.noting(throttle.in_force() for throttle in limiting))
    outcome = report.outcome if unthrottled.limits else unthrottled.outcome
    cause = "; ".join(obstacles) if report.granted else f"no network limit is set, as {'; '.join(obstacles)}"
    return replace(report, outcome=outcome.noting(throttle.not_in_force(cause) for throttle in limiting))
