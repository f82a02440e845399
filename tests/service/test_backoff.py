"""The back-off, and its adapter under the names that docs/hooks.md offers."""

from cachelet.control import pacing
from cachelet.service.backoff import Backoff


def delays(loop, backoff, count):
    found = []
    for _ in range(count):
        found.append(backoff.failed("a"))
        loop.now += found[-1] + 0.001
    return found


def test_the_delay_doubles_up_to_the_longest_and_starts_over_once_forgotten(loop):
    backoff = Backoff(loop.clock, first=1, longest=5)
    assert delays(loop, backoff, 5) == [1, 2, 4, 5, 5]
    backoff.forget("a")
    assert delays(loop, backoff, 1) == [1]


def test_the_first_delay_is_no_longer_than_the_longest(loop):
    assert Backoff(loop.clock, first=1).failed("a", longest=0.5) == 0.5


def test_a_failure_before_the_retry_is_due_changes_only_the_message(loop):
    backoff = Backoff(loop.clock, first=4)
    backoff.failed("a", "busy")
    loop.now = 1
    assert (backoff.failed("a", "gone"), backoff.message("a")) == (3, "gone")
    loop.now = 4
    assert backoff.failed("a") == 8


def test_jitter_varies_each_delay_within_its_fraction(loop):
    found = delays(loop, Backoff(loop.clock, first=8, longest=8, jitter=0.25), 50)
    assert 6 <= min(found) < max(found) <= 10


def test_a_message_is_logged_when_it_changes(loop, caplog):
    backoff = Backoff(loop.clock)
    for message in ("busy", "busy", "gone", ""):
        backoff.failed("a", message)
    assert caplog.messages == ["busy; retrying with back-off", "gone; retrying with back-off"]


def test_the_next_retry_is_that_of_the_first_key_that_must_still_wait(loop):
    backoff = Backoff(loop.clock, first=4)
    for key in "abc":
        backoff.failed(key)
        loop.now += 2
    assert (backoff.failing(), backoff.next_retry()) == (["a", "b", "c"], 2)
    loop.now += 2
    assert backoff.next_retry() is None


def test_the_adapter_calls_back_when_a_key_is_due(loop):
    due = []
    backoff = pacing.Backoff(loop, lambda: due.append([key for key in backoff.failing() if not backoff.must_wait(key)]))
    backoff.failed("a", "busy")
    loop.advance(0.125)
    backoff.failed("b")
    assert (backoff.must_wait("a"), backoff.message("a"), due) == (True, "busy", [])
    loop.advance(0.125)
    backoff.clear("a")
    loop.advance(0.125)
    assert due == [["a"], ["b"]]


def test_the_adapter_starts_over_for_a_key_that_was_cleared(loop):
    due = []
    backoff = pacing.Backoff(loop, lambda: due.append(backoff.must_wait("a")))
    backoff.failed("a")
    loop.advance(0.125)
    backoff.clear("a")
    backoff.failed("a")
    loop.advance(0.125)
    loop.advance(0.125)
    assert due == [False]


def test_the_budget_refills_at_its_rate_up_to_its_burst(loop):
    budget = pacing.Budget(loop, per_second=2, burst=3)
    loop.now = 100
    budget.spend(2)
    assert budget.delay() == 0
    budget.spend()
    assert budget.delay() == 0.5
