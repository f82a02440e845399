"""Runs a cycle through the plugins of its profile."""

import logging
import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import cachelet.scheduler.plugin as points
from cachelet.errors import OperationError
from cachelet.policy.document import nearest, quote
from cachelet.scheduler.plugin import Cycle
from cachelet.scheduler.profile import Profile, name_of
from cachelet.scheduler.refusal import Refusal, Unschedulable

log = logging.getLogger(__name__)

PROFILE_ANNOTATION = "cachelet.io/scheduling-profile"
DEFAULT_PROFILE = "default"

_MAX_REASONS = 8


class PluginError(OperationError):
    """A plugin raised what it should not, or gave an answer that cannot be used."""


class Engine:
    """Callers hold the cluster's lock for `filter`, `score`, `pick` and `resize`."""

    def __init__(self, on_plugin_error: Callable[[str], object] = lambda name: None) -> None:
        self.profiles: dict[str, Profile] = {}
        self._on_plugin_error = on_plugin_error
        self._last_errors: dict[str, str] = {}

    def profile(self, cycle: Cycle) -> Profile:
        name = cycle.pod.annotations.get(PROFILE_ANNOTATION, "").strip() or DEFAULT_PROFILE
        if name not in self.profiles:
            raise Unschedulable(
                f"{PROFILE_ANNOTATION}: there is no profile {quote(name)}; {nearest(name, self.profiles)}"
            )
        return self.profiles[name]

    def filter(self, cycle: Cycle, nodes: Sequence[str]) -> tuple[Sequence[str], dict[str, Refusal]]:
        """The nodes that are left, and why the others are not. Raises PluginError."""
        refusals: dict[str, Refusal] = {}
        try:
            profile = self.profile(cycle)
            cycle.claims = {}
            for plugin in profile.at(points.PreScheduler):
                with self.guard(plugin):
                    plugin.pre_schedule(cycle)
            for plugin in profile.at(points.Filter):
                with self.guard(plugin):
                    if nodes and (dropped := plugin.filter(cycle, nodes)):
                        nodes = _without(nodes, dropped, refusals)
        except Unschedulable as error:
            return [], refusals | dict.fromkeys(nodes, Refusal(str(error)))
        return nodes, refusals

    def score(self, cycle: Cycle, nodes: Sequence[str]) -> dict[str, float]:
        """Weighted means, from 0 to 1; a node that is left out has 0. A scorer that fails gives nothing."""
        means: dict[str, float] = {}
        with suppress(Unschedulable):
            scorers = self.profile(cycle).at(points.Scorer)
            total = sum(scorer.weight for scorer in scorers)
            for scorer in (scorer for scorer in scorers if scorer.weight):
                with suppress(PluginError, Unschedulable), self.guard(scorer):
                    share, scores = scorer.weight / total, scorer.plugin.score(cycle, nodes)
                    if not all(0 <= score <= 1 for score in set(scores.values())):
                        raise ValueError("a score must be from 0 to 1")
                    if means:
                        means |= {node: means.get(node, 0.0) + share * score for node, score in scores.items()}
                    else:
                        means = {node: share * score for node, score in scores.items()}
        return means

    def pick(self, cycle: Cycle, nodes: Sequence[str]) -> str:
        means = self.score(cycle, nodes)
        scores = {node: means.get(node, 0.0) for node in nodes}
        for picker in self.profile(cycle).at(points.Picker):
            with self.guard(picker):
                if (node := picker.pick(cycle, scores)) not in scores:
                    raise ValueError(f"it picked {node!r}, which is no candidate")
            return str(node)
        return highest(scores)

    def resize(self, cycle: Cycle, node: str, requested: Mapping[str, int]) -> dict[str, int]:
        amounts = dict(requested)
        for plugin in self.profile(cycle).at(points.Resizer):
            with self.guard(plugin):
                amounts |= plugin.resize(cycle, node, dict(amounts))
                if not all(type(key) is str and type(n) is int and 0 <= n < 2**63 for key, n in amounts.items()):
                    raise ValueError("an amount must be a whole number from 0 up")
        return amounts

    def pre_bind(self, cycle: Cycle, node: str) -> None:
        for plugin in self.profile(cycle).at(points.PreBinder):
            with self.guard(plugin):
                plugin.pre_bind(cycle, node)

    def post_bind(self, cycle: Cycle, node: str) -> None:
        for plugin in self.profile(cycle).at(points.PostBinder):
            with suppress(PluginError, Unschedulable), self.guard(plugin):
                plugin.post_bind(cycle, node)

    @contextmanager
    def guard(self, plugin: object) -> Iterator[None]:
        """Turns a plugin's exception into a PluginError. Each is counted, and logged unless it is a repeat."""
        try:
            yield
        except Unschedulable:
            raise
        except Exception as error:
            name = name_of(plugin)
            problem = f"the plugin {name} failed: {error!r}"
            self._on_plugin_error(name)
            if self._last_errors.get(name) != problem:
                self._last_errors[name] = problem
                log.exception("the plugin %s failed", name)
            raise PluginError(problem) from error


def _without(nodes: Sequence[str], dropped: Mapping[str, Refusal], refusals: dict[str, Refusal]) -> list[str]:
    if not all(isinstance(refusal, Refusal) and isinstance(refusal.reason, str) for refusal in set(dropped.values())):
        raise TypeError("a filter must map each node that it drops to a Refusal, whose reason is text")
    left = [node for node in nodes if node not in dropped]
    exact = len(left) + len(dropped) == len(nodes)
    refusals |= dropped if exact else {node: dropped[node] for node in nodes if node in dropped}
    return left


def highest(scores: Mapping[str, float]) -> str:
    best = max(scores.values())
    return random.choice([node for node, score in scores.items() if score == best])


def summarize(refusals: Mapping[str, Refusal]) -> str:
    counts = sorted(Counter(refusal.reason for refusal in refusals.values()).items(), key=lambda n: (-n[1], n[0]))
    reasons = "; ".join(f"{reason} ({count} node{'s' * (count > 1)})" for reason, count in counts[:_MAX_REASONS])
    return f"no node fits: {reasons or 'there are no nodes'}"
