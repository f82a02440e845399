"""A hook on the test's own thread."""

from dataclasses import replace

from cachelet.hooks.interface import Hook, Report, Update
from cachelet.pod import Pod
from cachelet.policy.config import parse_text
from tests.support.node import StrictEventLoop


class Driver:
    def __init__(self, hook: Hook, config: str = "", complete: bool = True, pending: bool = False) -> None:
        self.hook, self.now, self.changed = hook, 0.0, []
        self.loop = StrictEventLoop(lambda: self.now)
        self.terms = Update(parse_text(config), complete=complete, config_pending=pending)
        hook.start(self.loop, self.changed.append)

    def settle(self) -> None:
        for _ in range(1000):
            if not self.loop.step():
                return
        raise AssertionError("the hook keeps itself busy")

    def wait(self, seconds: float) -> None:
        self.now += seconds
        self.settle()

    def tell(self, *pods: Pod, config: str | None = None, **terms: bool) -> None:
        self.terms = replace(self.terms, **terms, config=self.terms.config if config is None else parse_text(config))
        self.hook.apply(replace(self.terms, pods={pod.uid: pod for pod in pods}))
        self.settle()

    def start_container(self, pod: Pod) -> None:
        """Nothing runs in the background afterwards, as the container does not wait for that."""
        self.hook.apply(replace(self.terms, pods={pod.uid: replace(pod, started=True)}, urgent={pod.uid}))

    def remove(self, pod: Pod) -> None:
        self.hook.apply(replace(self.terms, pods={pod.uid: None}))
        self.settle()

    def sweep(self) -> None:
        self.loop.in_background("sweep", self.hook.sweep())
        self.settle()

    def report(self, pod: Pod) -> Report:
        report = self.hook.report(pod.uid)
        assert report
        return report

    def outcome(self, pod: Pod) -> tuple[str, str]:
        outcome = self.report(pod).outcome
        return outcome.state.value, outcome.reason

    def counter(self, name: str) -> int:
        return self.hook.describe()[self.hook.name][name]
