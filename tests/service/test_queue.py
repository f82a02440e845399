import pytest

from cachelet.service.queue import Retry, WorkQueue
from cachelet.service.rate_limit import TokenBucket


class Worker:
    """Records when each key is processed, and raises the error that `errors` has for it."""

    def __init__(self, loop, **options):
        self.loop, self.calls, self.errors = loop, [], {}
        self.queue = WorkQueue(loop, self.process, **options)

    def process(self, key):
        self.calls.append((key, self.loop.now))
        if key in self.errors:
            raise self.errors[key]

    def run_for(self, seconds):
        self.loop.advance()
        for _ in range(seconds * 4):
            self.loop.advance(0.25)


@pytest.fixture
def worker(loop):
    return Worker(loop)


def test_a_key_is_queued_once_and_keeps_its_place(worker):
    for key in "aba":
        worker.queue.add(key)
    worker.run_for(1)
    assert worker.calls == [("a", 0), ("b", 0)]


def test_a_key_that_is_added_while_it_is_processed_is_processed_again(loop):
    calls = []

    def process(key):
        calls.append(key)
        if len(calls) == 1:
            queue.add(key)

    queue = WorkQueue(loop, process)
    queue.add_threadsafe("a")
    loop.advance()
    assert calls == ["a", "a"]


def test_of_two_delays_the_one_that_ends_first_stands(worker):
    for delay in (3, 1, 2):
        worker.queue.add("a", delay)
    worker.run_for(5)
    assert worker.calls == [("a", 1)]


@pytest.mark.parametrize("error", [Retry("it is busy"), KeyError("a bug")])
def test_a_failing_key_comes_back_with_back_off_and_is_logged_once(worker, caplog, error):
    worker.errors["a"] = error
    worker.queue.add("a")
    worker.queue.add("b")
    worker.run_for(4)
    assert worker.calls == [("a", 0), ("b", 0), ("a", 0.25), ("a", 0.75), ("a", 1.75), ("a", 3.75)]
    assert len(caplog.records) == 1


def test_a_key_is_forgotten_only_on_success(worker):
    worker.errors["a"] = Retry("it is busy")
    worker.queue.add("a")
    worker.run_for(2)
    worker.queue.process_now("a")
    assert worker.queue.backoff.failing() == ["a"]
    worker.calls.clear()
    worker.errors.clear()
    worker.run_for(60)
    assert (worker.calls, worker.queue.backoff.failing()) == ([("a", 3.75)], [])


def test_an_early_success_cancels_the_retry_and_resets_the_back_off(worker):
    worker.errors["a"] = Retry()
    worker.queue.add("a")
    worker.run_for(2)
    worker.errors.clear()
    worker.calls.clear()
    worker.queue.process_now("a")
    worker.run_for(8)
    worker.errors["a"] = Retry()
    worker.queue.add("a")
    worker.run_for(1)
    assert [time for _, time in worker.calls] == [2, 10, 10.25, 10.75]


def test_a_failure_can_shorten_the_longest_delay(worker):
    worker.errors["a"] = Retry(longest=0.5)
    worker.queue.add("a")
    worker.run_for(2)
    assert [time for _, time in worker.calls] == [0, 0.25, 0.75, 1.25, 1.75]


def test_a_discarded_key_never_comes_back(worker):
    worker.errors["a"] = Retry()
    worker.queue.process_now("a")
    worker.queue.add("a", 1)
    worker.queue.add("a")
    worker.queue.discard("a")
    worker.run_for(5)
    assert (worker.calls, worker.queue.backoff.failing()) == ([("a", 0)], [])


def test_a_token_bucket_paces_the_whole_queue(loop):
    bucket, calls = TokenBucket(loop.clock, per_second=2, burst=2), []

    def process(key):
        bucket.spend()
        calls.append((key, loop.now))

    queue = WorkQueue(loop, process, pause=bucket.delay)
    loop.advance(100)
    for key in "abcd":
        queue.add(key)
    for seconds in (0, 0.25, 0.25, 0.25, 0.25):
        loop.advance(seconds)
    assert calls == [("a", 100), ("b", 100), ("c", 100.5), ("d", 101)]
