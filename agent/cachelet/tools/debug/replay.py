"""Running a scenario against a daemon."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cachelet.errors import InputError, OperationError
from cachelet.runtime.client import Refused
from cachelet.tools.debug.pods import DebugRuntime, Document
from cachelet.tools.debug.scenario import Scenario, Step


@contextmanager
def replaying(scenario: Scenario, runtime: DebugRuntime, keep: bool, timeout: float) -> Iterator[Iterator[Document]]:
    """Gives a result for each step, as it is taken. Afterwards the scenario's pods are stopped, unless `keep`."""
    keys = {step.spec.key for step in scenario.steps}
    if taken := sorted(keys & runtime.pods().keys()):
        raise InputError(f"the debug pod {taken[0]} exists already; stop it first, with `cachelet debug stop`")
    try:
        yield (_take(step, runtime, timeout) for step in scenario.steps)
    finally:
        for key, pod in runtime.pods().items():
            if key in keys and not keep:
                with suppress(OperationError):
                    runtime.stop(pod)


def _take(step: Step, runtime: DebugRuntime, timeout: float) -> Document:
    key = step.spec.key
    result: Document = {"step": step.verb, "pod": key, "unmet": []}
    try:
        if step.verb == "start":
            runtime.start(step.spec)
        elif key not in runtime.pods():
            return {**result, "unmet": ["the pod is not running"]}
        elif step.verb == "annotate":
            runtime.annotate(key, {name: value or None for name, value in step.spec.annotations.items()})
        elif step.verb == "stop":
            runtime.stop(runtime.find(key))
            return result
    except Refused as refusal:
        return {**result, "unmet": [f"its container was refused: {refusal}"]}
    status = runtime.wait(lambda status: not _unmet(step, status), timeout)
    entry = status["pods"].get(key, {})
    shown = {name: entry.get(name, "") for name in ("state", "reason", "message", "group", "granted")}
    return {**result, **shown, "unmet": _unmet(step, status)}


def _unmet(step: Step, status: Document) -> list[str]:
    pod, other = status["pods"].get(step.spec.key), step.expect.shares_with
    if pod is None:
        return ["the daemon does not know the pod"]
    unmet = []
    for name, wanted in step.expect.fields.items():
        found = pod.get(name, "")
        if not (set(wanted.split()) <= set(found.split()) if name == "granted" else wanted == found):
            unmet.append(f"expected {name} {wanted!r}, found {found!r}")
    if other and (group := status["pods"].get(other, {}).get("group")) != pod.get("group"):
        unmet.append(f"expected it to share with {other}, which is in {group}")
    return unmet
