"""Profiles in code, the order in which plugins run, and the error dispatcher."""

from types import SimpleNamespace

import pytest

from cachelet.kube.pods import to_pod
from cachelet.kube.reservations import CacheReservation
from cachelet.scheduler import Cycle, Failure, FailureKind, InputError, Profile, Refusal, Unschedulable, Weighted
from cachelet.scheduler import plugin as points
from cachelet.scheduler.dispatch import ErrorDispatcher
from cachelet.scheduler.plugins.capacity import CacheCapacity
from cachelet.scheduler.plugins.pickers import HighestScore, Random
from cachelet.scheduler.records import subject_of
from cachelet.scheduler.reservations.placement import schedule_reservation
from tests.scheduler.offline import manifest
from tests.support.paths import LARGE_SKX

POD = manifest("web")


class Drop:
    def __init__(self, *nodes):
        self.nodes, self.saw = nodes, None

    def filter(self, cycle, nodes):
        self.saw = list(nodes)
        return {node: Refusal(f"not {node}") for node in self.nodes}


class Likes:
    def __init__(self, **scores):
        self.scores = scores

    def score(self, cycle, nodes):
        return self.scores


class Both(Drop, Likes):
    pass


def failing(error):
    def method(*_):
        raise error

    return method


@pytest.fixture
def use(scheduler):
    for name in "abc":
        scheduler.add_node(name, LARGE_SKX, "exclusive: {max: 5ways}")
    scheduler.engine.profiles["default"] = Profile()
    return scheduler.engine.profiles["default"]


def test_add_plugins_appends_at_every_point_and_a_setter_replaces_at_one():
    first, both = Drop(), Both()
    profile = Profile().add_plugins(first, Weighted(both, 2))
    assert (profile.at(points.Filter), profile.at(points.Scorer)) == ((first, both), (Weighted(both, 2),))
    other = Both()
    assert profile.with_filters(other) is profile
    assert (profile.at(points.Filter), profile.at(points.Scorer)) == ((other,), (Weighted(both, 2),))


TWICE = Drop()


@pytest.mark.parametrize(
    ("plugins", "problem"),
    [
        ([Both()], "Both is a scorer, so it needs a weight"),
        ([HighestScore(), Random()], "Random would be the second"),
        ([TWICE, TWICE], "given twice"),
        ([object()], "implements no extension point"),
        ([Drop], "is a class"),
    ],
)
def test_a_call_that_is_refused_changes_nothing(plugins, problem):
    profile = Profile()
    with pytest.raises(InputError, match=problem):
        profile.add_plugins(Drop(), *plugins)
    assert profile.at(points.Filter) == ()


def test_setters_and_weights_check_what_they_are_given():
    with pytest.raises(InputError, match="has no `filter`"):
        Profile().with_filters(Likes())
    with pytest.raises(InputError, match="needs a weight"):
        Profile().with_scorers(Likes())
    with pytest.raises(InputError, match="takes no weight"):
        Weighted(Drop(), 1)
    with pytest.raises(InputError, match="from 0 up"):
        Weighted(Likes(), float("nan"))


def test_each_filter_gets_the_nodes_that_the_last_one_left(scheduler, use):
    second = Drop("a", "b")
    use.with_filters(Drop("a"), second)
    assert scheduler.filter(POD) == {"a": "not a", "b": "not b", "c": ""}
    assert (second.saw, scheduler.failures) == (["b", "c"], [])


def test_pre_schedule_can_refuse_every_node(scheduler, use):
    use.add_plugins(SimpleNamespace(pre_schedule=failing(Unschedulable("100% closed"))))
    assert set(scheduler.filter(POD).values()) == {"100 percent closed"}
    assert [(f.kind, f.message) for f in scheduler.failures] == [
        (FailureKind.NO_NODE, "no node fits: 100% closed (3 nodes)")
    ]


@pytest.mark.parametrize(
    "method",
    [failing(KeyError("oops")), lambda *_: {"a": "just text"}, lambda *_: ["a"], lambda *_: {"a": Refusal(OSError())}],
)
def test_a_broken_filter_is_an_error_and_not_a_pass(scheduler, use, method):
    use.add_plugins(SimpleNamespace(filter=method))
    assert "the plugin SimpleNamespace failed" in scheduler.ask("filter", Pod=POD, NodeNames=["a"])["Error"]


def test_scores_are_weighted_means_rounded_down_and_a_broken_scorer_gives_nothing(scheduler, use):
    shared = Likes(a=1, b=0.5)
    use.with_scorers(Weighted(shared, 3), Weighted(Likes(a=1, c=0.99), 7))
    scheduler.engine.profiles["other"] = Profile().with_scorers(Weighted(shared, 1), Weighted(Likes(a=1.5), 1))
    assert scheduler.scores(POD) == {"a": 10, "b": 1, "c": 6}
    assert scheduler.scores(manifest("web", scheduling_profile="other")) == {"a": 5, "b": 2, "c": 0}


def test_a_scorer_that_raises_unschedulable_does_not_silence_the_later_ones(scheduler, use):
    use.with_scorers(Weighted(SimpleNamespace(score=failing(Unschedulable("no"))), 1), Weighted(Likes(a=1), 1))
    assert scheduler.scores(POD) == {"a": 5, "b": 0, "c": 0}


def place(scheduler):
    template = {"metadata": {"annotations": manifest("", cache="25%", exclusive="true")["metadata"]["annotations"]}}
    return schedule_reservation(
        scheduler.engine, scheduler.cluster, CacheReservation("r", "r", spec={"template": template})
    )


def test_pickers(scheduler, use):
    use.with_scorers(Weighted(Likes(a=1, b=1, c=0.9), 1)).with_picker(HighestScore())
    assert {place(scheduler).node for _ in range(60)} == {"a", "b"}
    use.with_picker(Random())
    assert {place(scheduler).node for _ in range(90)} == {"a", "b", "c"}
    use.with_picker(SimpleNamespace(pick=lambda *_: "z"))
    assert "no candidate" in place(scheduler).message


@pytest.mark.parametrize(
    ("resize", "result"),
    [
        (lambda _, __, amounts: {"ways": amounts["ways"] + 1}, {"slots": 1, "ways": 4, "cache": 9984 << 10}),
        (lambda *_: {"ways": 6}, "too few free exclusive ways"),
        (lambda *_: {"slots": 2}, "holds one slot"),
        (lambda *_: {"ways": 1.5}, "whole number"),
        (failing(Unschedulable("no")), "no"),
    ],
)
def test_resizers_replace_amounts_key_by_key_and_the_first_failure_ends_it(scheduler, use, resize, result):
    use.with_resizers(CacheCapacity(), SimpleNamespace(resize=resize))
    found = place(scheduler)
    assert result in found.message if isinstance(result, str) else found.allocatable == result


@pytest.mark.parametrize(
    ("pre", "post", "ran"),
    [
        ([False, False], [False, False], ["pre0", "pre1", "default", "post0", "post1"]),
        ([True, False], [True, False], ["pre0", "post0"]),
        ([KeyError(), True], [KeyError(), False], ["pre0", "pre1", "post0", "post1"]),
        ([KeyError()], [], ["pre0", "default"]),
    ],
)
def test_the_first_handler_to_claim_a_failure_silences_the_rest(scheduler, use, pre, post, ran):
    calls = []

    def handler(name, answer):
        def handle(failure):
            calls.append(name)
            if isinstance(answer, Exception):
                raise answer
            return answer

        return handle

    use.add_plugins(*(SimpleNamespace(handle_error=handler(f"pre{n}", a)) for n, a in enumerate(pre)))
    use.add_plugins(*(SimpleNamespace(after_error=handler(f"post{n}", a)) for n, a in enumerate(post)))
    events = SimpleNamespace(emit=lambda *_, **__: calls.append("default"))
    cycle = Cycle(to_pod(POD), POD, subject_of(POD), scheduler.cluster)
    ErrorDispatcher(scheduler.engine, events, print).dispatch(Failure(FailureKind.BIND, cycle, "no"))
    assert calls == ran
