"""Running a scenario against an agent."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cachelet.api.debug import StepResult
from cachelet.api.pod import PodStatus
from cachelet.api.status import NodeStatus
from cachelet.errors import InputError, OperationError
from cachelet.runtime.client import Refused
from cachelet.tools.debug.pods import DebugRuntime
from cachelet.tools.debug.scenario import Scenario, Step


@contextmanager
def replaying(scenario: Scenario, runtime: DebugRuntime, keep: bool, timeout: float) -> Iterator[Iterator[StepResult]]:
    """Gives an iterator that runs the steps. Afterwards the scenario's pods are stopped, unless `keep` is set."""
    keys = {step.spec.key for step in scenario.steps}
    if existing := sorted(keys & runtime.pods().keys()):
        raise InputError(f"the debug pod {existing[0]} exists already; stop it first, with `cachelet debug stop`")
    try:
        yield (_run_step(step, runtime, timeout) for step in scenario.steps)
    finally:
        for key, pod in runtime.pods().items():
            if key in keys and not keep:
                with suppress(OperationError):
                    runtime.stop(pod)


def _run_step(step: Step, runtime: DebugRuntime, timeout: float) -> StepResult:
    key = step.spec.key
    try:
        if step.verb == "start":
            runtime.start(step.spec)
        elif key not in runtime.pods():
            return StepResult(step.verb, key, ("the pod is not running",))
        elif step.verb == "annotate":
            runtime.annotate(key, {name: value or None for name, value in step.spec.annotations.items()})
        elif step.verb == "stop":
            runtime.stop(runtime.find(key))
            return StepResult(step.verb, key)
    except Refused as refusal:
        return StepResult(step.verb, key, (f"its container was refused: {refusal}",))
    status = runtime.wait(lambda status: not any(_unmet(step, status)), timeout)
    pod, unmet = status.pods.get(key, PodStatus()), tuple(_unmet(step, status))
    return StepResult(step.verb, key, unmet, pod.state, pod.reason, pod.message, pod.group, pod.granted)


def _unmet(step: Step, status: NodeStatus) -> Iterator[str]:
    pod, expect = status.pods.get(step.spec.key), step.expect
    if pod is None:
        yield "the agent does not know the pod"
        return
    if expect.group not in (None, pod.group):
        yield f"expected group {expect.group!r}, found {pod.group!r}"
    if not set(expect.granted.split()) <= set(pod.granted.split()):
        yield f"expected granted {expect.granted!r}, found {pod.granted!r}"
    if expect.state not in (None, pod.state):
        yield f"expected state {expect.state!r}, found {pod.state!r}"
    if expect.reason not in (None, pod.reason):
        yield f"expected reason {expect.reason!r}, found {pod.reason!r}"
    if expect.shares_with and (group := status.pods.get(expect.shares_with, PodStatus()).group) != pod.group:
        yield f"expected it to share with {expect.shares_with}, which is in {group or 'no group'}"
