"""What one pod of a workload would get if it were alone on a machine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cachelet.api.check import CheckFinding, Severity
from cachelet.errors import InputError
from cachelet.outcome import Reason, State
from cachelet.pod import Pod
from cachelet.policy.fields import Field
from cachelet.resctrl.tree import DEFAULT, ControlGroup
from cachelet.tools.check.lines import line_of
from cachelet.tools.check.targets import Target
from cachelet.tools.plan.goresctrl import unread_keys
from cachelet.tools.plan.manifests import Manifest
from cachelet.tools.plan.node import plan_pods
from cachelet.tools.plan.objects import Object, missing_target, pod_of, read_object
from cachelet.tools.plan.pods import generated_uid, target_of
from cachelet.tools.plan.templates import Reference, Template
from cachelet.tools.plan.warning import INVALID, InputWarning, invalid
from cachelet.tools.remedies import REMEDIES

_NO_ROOM = "It does not fit even alone. Ask for less, use a class, or change the config."
# The usual remedies for these speak of running pods.
_REMEDIES = REMEDIES | {
    Reason.INVALID_ANNOTATION: "Correct the annotation.",
    Reason.UNKNOWN_CONTAINER: "End the key in the name of one of the pod's containers.",
    Reason.NO_FREE_SLOT: "The config's classes and ceilings take every control group. Use a class, or remove one.",
    Reason.SHARED_BANDWIDTH: _NO_ROOM,
    Reason.NO_FREE_WAYS: "Ask for fewer ways, or raise exclusive.max in the config.",
}


@dataclass(frozen=True)
class CheckedWorkload:
    manifest: Manifest
    pod: Pod
    metadata: Field  # of its pod template

    def finding(self, severity: Severity, reason: str, message: str, remedy: str) -> CheckFinding:
        """It points at the annotation or label that the message names first, or else at the pod's first annotation."""
        places = (self.metadata["annotations"], self.metadata["labels"], self.manifest.root["metadata"]["annotations"])
        keys = [(key, entry.path) for place in places for key, entry in place.entries().items() if "/" in key]
        named = sorted(((key, path) for key, path in keys if key in message), key=lambda each: _rank(each[0], message))
        paths = [path for _, path in named] + [places[0][key].path for key in self.pod.annotations]
        return CheckFinding(
            severity=severity,
            file=self.manifest.place.file,
            line=_line(self.manifest, paths[0] if paths else self.metadata.path),
            subject=f"{self.manifest.kind} {self.pod.key}",
            reason=reason,
            message=message,
            remedy=remedy,
        )


def read_workloads(manifests: Sequence[Manifest], namespace: str) -> tuple[list[CheckedWorkload], list[CheckFinding]]:
    """One for each pod template, also if it has no replicas now. A template that others refer to is judged once."""
    objects: list[Object] = []
    workloads: list[CheckedWorkload] = []
    findings: list[CheckFinding] = []
    for manifest in manifests:
        warnings: list[InputWarning] = []
        try:
            objects.append(each := read_object(manifest, namespace, warnings))
            workloads += _workloads_of(each)
            findings += (input_finding(warning, manifest, _subject(each)) for warning in warnings)
        except InputError as error:
            findings.append(input_finding(invalid(manifest.origin, error), manifest, manifest.kind))
    known = {each.identity for each in objects}
    for each in objects:
        for found in each.templates.values():
            if isinstance(found, Reference) and target_of(each, found) not in known:
                findings.append(input_finding(missing_target(each, found), each.manifest, _subject(each)))
    return workloads, findings


def _workloads_of(each: Object) -> Iterator[CheckedWorkload]:
    for name, found in each.templates.items():
        if isinstance(found, Template):
            pod = pod_of(each.identity, name, found.pod)
            yield CheckedWorkload(each.manifest, replace(pod, uid=generated_uid(pod.key)), found.pod["metadata"])


def _subject(each: Object) -> str:
    kind, namespace, name = each.identity
    return f"{kind} {namespace}/{name}" if name else kind


def input_finding(warning: InputWarning, manifest: Manifest | None = None, subject: str = "") -> CheckFinding:
    return CheckFinding(
        severity=Severity.ERROR if warning.reason == INVALID else Severity.WARNING,
        file=manifest.place.file if manifest else warning.origin,
        line=_line(manifest, warning.path) if manifest else 0,
        subject=subject,
        reason=warning.reason,
        message=warning.message,
        remedy=_sentence(warning.remedy),
    )


def _sentence(remedy: str) -> str:
    return f"{remedy[:1].upper()}{remedy[1:]}."


def check_workload(workload: CheckedWorkload, target: Target) -> Iterator[CheckFinding]:
    pod, policy, topology = workload.pod, target.policy, target.machine.topology
    tree = {DEFAULT: ControlGroup(policy.hardware.unrestricted())}
    for note in plan_pods(policy, tree, topology or {}, [pod], "", ()).pods[pod.key].notes:
        if note.reason == Reason.SCALED or (note.reason == Reason.NO_TOPOLOGY and topology is None):
            continue
        severity = Severity.ERROR if note.state in (State.DEGRADED, State.REJECTED) else Severity.WARNING
        yield workload.finding(severity, note.reason, note.message, _REMEDIES.get(note.reason) or _NO_ROOM)
    for warning in unread_keys([pod], policy.config):
        message, _, remedy = warning.removeprefix(f"{pod.key}: ").partition("; ")
        yield workload.finding(Severity.WARNING, "UnreadKey", message, _sentence(remedy))


def _rank(key: str, message: str) -> tuple[int, int]:
    """A container's key begins with the pod's, so of two keys at one place the longer is meant."""
    return message.find(key), -len(key)


def _line(manifest: Manifest, path: str) -> int:
    place = manifest.place
    line = line_of(place.text, ".".join(filter(None, (place.path, path))), place.document)
    return line and line + place.lines_before
