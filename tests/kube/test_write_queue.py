"""Writes are merged, paced and retried. The clock is made up, and the loop is turned by hand."""

import pytest

from cachelet.kube.api import ApiError
from cachelet.kube.write_queue import WriteQueue
from tests.support.node import StrictEventLoop


class Writer:
    def __init__(self):
        self.now, self.attempts, self.refusals, self.needless = 0.0, [], {}, set()
        self._loop = StrictEventLoop(lambda: self.now)
        self.queue = WriteQueue("things", self._write, per_second=2, burst=3, loop=self._loop)

    def _write(self, key):
        self.attempts.append(key)
        if key in self.refusals:
            raise ApiError(self.refusals[key], "no")
        return key not in self.needless

    def send(self, keys, seconds):
        for key in keys:
            self.queue.add(key)
        end = self.now + seconds
        while self.now < end:
            self.now += 0 if self._loop.step() else 0.05


@pytest.fixture
def writer():
    return Writer()


def test_a_key_that_is_added_often_is_written_once(writer):
    writer.send("abaab", 10)
    assert writer.attempts == ["a", "b"]


def test_a_flood_is_paced_and_none_of_it_lost(writer):
    writer.send(range(20), 2.2)
    assert len(writer.attempts) == 3 + 2 * 2
    writer.send((), 10)
    assert writer.attempts == list(range(20))


def test_keys_that_need_no_request_delay_no_other(writer):
    writer.needless = set(range(100))
    writer.send([*range(100), "a"], 0.05)
    assert writer.attempts[-1] == "a"


def test_a_refused_key_is_retried_slowly_logged_once_and_holds_up_no_other(writer, caplog):
    writer.refusals["a"] = 403
    writer.send("ab", 0.05)
    assert writer.attempts == ["a", "b"]
    writer.send((), 100)
    assert 5 < writer.attempts.count("a") < 15
    assert (writer.queue.problem, len(caplog.records)) == ("cannot write things: no", 1)
    writer.refusals.clear()
    writer.send((), 40)
    assert writer.queue.problem == ""


def test_an_absent_server_is_tried_seldom_however_much_is_waiting(writer):
    writer.refusals = dict.fromkeys(range(50), 0)
    writer.send(range(50), 60)
    assert len(writer.attempts) < 20
    writer.refusals, writer.attempts = {}, []
    writer.send((), 60)
    assert (sorted(writer.attempts), writer.queue.problem) == (list(range(50)), "")
