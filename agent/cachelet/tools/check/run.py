"""Checking a config, and each workload alone, on each machine."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from cachelet.api.check import CheckedMachine, CheckFinding, CheckReport, Severity
from cachelet.policy.config import KIND
from cachelet.tools.check.config import ConfigSource, check_config, read_config
from cachelet.tools.check.machines import Fleet
from cachelet.tools.check.targets import Target, targets_of
from cachelet.tools.check.workloads import check_workload, input_finding, read_workloads
from cachelet.tools.plan.manifests import Manifest, Progress, no_progress
from cachelet.tools.plan.warning import InputWarning


def check(
    source: ConfigSource,
    manifests: Sequence[Manifest],
    fleet: Fleet,
    namespace: str,
    unread: Sequence[InputWarning],
    progress: Progress = no_progress,
) -> CheckReport:
    """`unread` are the warnings about folders and files that were not read."""
    config = read_config(source)
    if isinstance(config, CheckFinding):  # Without the classes, any finding about a workload would be a guess.
        return CheckReport(findings=(*fleet.findings, config))
    targets = targets_of(fleet.machines, config)
    findings = [*fleet.findings, *_merge((target, check_config(source, target)) for target in targets)]
    findings += map(input_finding, unread)
    # A repository may keep the config among its manifests.
    workloads, found = read_workloads([each for each in manifests if each.kind != KIND or not source.file], namespace)
    for number, workload in enumerate(workloads):
        progress("Checking workloads", number, len(workloads))
        found += _merge((target, check_workload(workload, target)) for target in targets)
    files = {file: number for number, file in enumerate(dict.fromkeys(each.place.file for each in manifests))}
    findings += sorted(found, key=lambda finding: (files[finding.file], finding.line))
    machines = (CheckedMachine(t.name, tuple(t.names) if t.machine.topology is None else ()) for t in targets)
    return CheckReport(
        machines=tuple(machines), skipped=fleet.skipped, workloads=len(workloads), findings=tuple(findings)
    )


def _merge(by_target: Iterable[tuple[Target, Iterable[CheckFinding]]]) -> list[CheckFinding]:
    """A finding that several machines share is given once. One that rests on a guess at labels is only a warning."""
    targets: dict[CheckFinding, list[Target]] = {}
    for target, findings in by_target:
        for finding in dict.fromkeys(findings):
            targets.setdefault(finding, []).append(target)
    return [
        replace(
            finding,
            machines=tuple(target.name for target in where),
            severity=finding.severity if any(target.certain for target in where) else Severity.WARNING,
        )
        for finding, where in targets.items()
    ]
