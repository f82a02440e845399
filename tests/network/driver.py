"""The network hook on the test's own thread, with a clock that the test moves."""

from dataclasses import replace

from cachelet.control.cgroups import Cgroups
from cachelet.hooks.interface import Report, Update
from cachelet.hooks.network import NetworkHook
from cachelet.pod import Pod
from cachelet.policy.config import parse_text
from cachelet.status.store import StatusStore
from tests.support.node import StrictEventLoop


class Driver:
    def __init__(self, cgroups: Cgroups, config: str = "", complete: bool = True, pending: bool = False) -> None:
        self.now, self.status = 0.0, StatusStore([NetworkHook.name])
        self.loop = StrictEventLoop(lambda: self.now)
        self.hook = NetworkHook(self.loop, self.status, cgroups)
        self.update = Update(parse_text(config), complete=complete, config_pending=pending)
        self.hook.start()

    def settle(self) -> None:
        for _ in range(1000):
            if not self.loop.step():
                return
        raise AssertionError("the hook keeps itself busy")

    def wait(self, seconds: float) -> None:
        self.now += seconds
        self.settle()

    def tell(self, *pods: Pod, config: str | None = None, **flags: bool) -> None:
        self.update = replace(self.update, **flags, config=self.update.config if config is None else parse_text(config))
        self.hook.apply(replace(self.update, pods={pod.uid: pod for pod in pods}))
        self.settle()

    def start_container(self, pod: Pod) -> None:
        """Nothing runs in the background afterwards, as the container does not wait for that."""
        self.hook.apply(replace(self.update, pods={pod.uid: replace(pod, started=True)}, urgent={pod.uid}))

    def remove(self, pod: Pod) -> None:
        self.hook.apply(replace(self.update, pods={pod.uid: None}))
        self.settle()

    def sweep(self) -> None:
        self.loop.in_background("sweep", self.hook.sweep())
        self.settle()

    def report(self, pod: Pod) -> Report:
        report = self.status.report(self.hook.name, pod.uid)
        assert report
        return report

    def outcome(self, pod: Pod) -> tuple[str, str]:
        outcome = self.report(pod).outcome
        return outcome.state.value, outcome.reason

    def counter(self, name: str) -> int:
        return getattr(self.status.node().network, name)
