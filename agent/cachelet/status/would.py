"""What an Observed pod would have under Enforce, as the documents of `api/` describe it."""

from collections.abc import Sequence

from msgspec import UNSET
from msgspec.structs import replace

from cachelet.api.node import Limits
from cachelet.api.pod import PlannedPod, PodStatus, Would
from cachelet.outcome import State, combine
from cachelet.policy.node import Policy
from cachelet.resctrl.schemata import Schemata
from cachelet.status.limits import group_limits
from cachelet.status.pod import with_outcome
from cachelet.status.report import Report


def as_would(pod: PlannedPod) -> Would:
    return Would(**{name: getattr(pod, name) for name in PlannedPod.__struct_fields__})


def merge_would(reports: Sequence[Report]) -> Would:
    """A hook that does not observe stands for itself."""
    reports = [report.would or report for report in reports]
    resctrl = next((report.resctrl for report in reports if report.resctrl), PodStatus())
    would = replace(
        as_would(resctrl),
        limits=resctrl.limits,
        network=next((report.network for report in reports if report.network), UNSET),
    )
    managed = (report for report in reports if report.outcome.state is not State.UNMANAGED)
    granted = " ".join(report.granted for report in managed if report.granted)
    return with_outcome(would, combine(report.outcome for report in reports), granted)


def would_limits(schemata: Schemata, policy: Policy) -> Limits:
    """Any percentage also stands for bytes if the capacity is known, so that measured traffic can be compared to it."""
    limits, capacity = group_limits(schemata, policy.hardware), policy.config.bandwidth_capacity
    if not (limits.percent and capacity):
        return limits
    rates = {domain: capacity.bytes_per_second * percent // 100 for domain, percent in limits.percent.items()}
    return replace(limits, bytes_per_second=rates)


def summarize_would(would: Would) -> str:
    """One sentence, for a condition or the log."""
    why = f" ({would.reason}): {would.message}" if would.reason else ""
    return f"Under Enforce it would be {would.state}{f' with {would.granted}' if would.granted else ''}{why}"
