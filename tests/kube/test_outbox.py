"""Writes are merged, paced and retried. The clock is made up, and the loop is turned by hand."""

import pytest

from cachelet.kube import outbox
from cachelet.kube.api import ApiError
from tests.support.node import StrictReconciler


class Post:
    def __init__(self, monkeypatch):
        self.now, self.attempts, self.refusals, self.needless = 0.0, [], {}, set()
        self._loop = StrictReconciler(lambda: self.now)
        monkeypatch.setattr(outbox, "Reconciler", lambda: self._loop)
        self.outbox = outbox.Outbox("things", self._write, per_second=2, burst=3)

    def _write(self, key):
        self.attempts.append(key)
        if key in self.refusals:
            raise ApiError(self.refusals[key], "no")
        return key not in self.needless

    def send(self, keys, seconds):
        for key in keys:
            self.outbox.add(key)
        end = self.now + seconds
        while self.now < end:
            self.now += 0 if self._loop.step() else 0.05


@pytest.fixture
def post(monkeypatch):
    return Post(monkeypatch)


def test_a_key_that_is_added_often_is_written_once(post):
    post.send("abaab", 10)
    assert post.attempts == ["a", "b"]


def test_a_flood_is_paced_and_none_of_it_lost(post):
    post.send(range(20), 2.2)
    assert len(post.attempts) == 3 + 2 * 2
    post.send((), 10)
    assert post.attempts == list(range(20))


def test_keys_that_need_no_request_delay_no_other(post):
    post.needless = set(range(100))
    post.send([*range(100), "a"], 0.05)
    assert post.attempts[-1] == "a"


def test_a_refused_key_is_retried_slowly_logged_once_and_holds_up_no_other(post, caplog):
    post.refusals["a"] = 403
    post.send("ab", 0.05)
    assert post.attempts == ["a", "b"]
    post.send((), 100)
    assert 5 < post.attempts.count("a") < 15
    assert (post.outbox.trouble, len(caplog.records)) == ("cannot write things: no", 1)
    post.refusals.clear()
    post.send((), 40)
    assert post.outbox.trouble == ""


def test_an_absent_server_is_tried_seldom_however_much_is_waiting(post):
    post.refusals = dict.fromkeys(range(50), 0)
    post.send(range(50), 60)
    assert len(post.attempts) < 20
    post.refusals, post.attempts = {}, []
    post.send((), 60)
    assert (sorted(post.attempts), post.outbox.trouble) == (list(range(50)), "")
