import os
import threading
from functools import partial

import pytest

from cachelet.service.loop import EventLoop
from tests.support.waiting import wait_for


def open_pipes():
    links = (os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd"))
    return {link for link in links if "pipe:" in link}


def test_a_loop_holds_descriptors_only_while_it_runs():
    before, during = open_pipes(), []
    loop = EventLoop()
    loop.submit(lambda: during.extend(open_pipes() - before))
    loop.submit(loop.stop)
    assert open_pipes() <= before
    loop.run()
    loop.submit(print)
    assert during
    assert open_pipes() <= before


def test_a_loop_that_an_exit_ends_holds_no_descriptor():
    def leave():
        raise SystemExit

    before, loop = open_pipes(), EventLoop()
    loop.submit(leave)
    with pytest.raises(SystemExit):
        loop.run()
    assert open_pipes() <= before


@pytest.mark.parametrize("delay", [3600, 90 * 86400, float("inf")])
def test_another_thread_wakes_a_loop_that_waits_for_a_distant_timer(delay):
    loop, ran = EventLoop(), []
    loop.later("distant", delay, loop.stop)
    thread = threading.Thread(target=loop.run, daemon=True)
    thread.start()
    for number in range(3):
        loop.submit(partial(ran.append, number))
        wait_for("the job", lambda number=number: number in ran or not thread.is_alive())
    loop.stop()
    thread.join(60)
    assert (ran, thread.is_alive()) == ([0, 1, 2], False)


def test_submitted_work_comes_before_timers_and_between_background_steps(loop):
    ran = []

    def sweep():
        ran.append("step 1")
        loop.submit(partial(ran.append, "submitted meanwhile"))
        yield
        ran.append("step 2")

    loop.in_background("sweep", sweep())
    loop.later("timer", 0, partial(ran.append, "timer"))
    loop.submit(partial(ran.append, "submitted"))
    loop.advance()
    assert ran == ["submitted", "timer", "step 1", "submitted meanwhile", "step 2"]


def test_background_jobs_take_turns_and_a_key_runs_once_at_a_time(loop):
    ran = []
    for key, letters in (("first", "ab"), ("second", "xy"), ("first", "ignored")):
        loop.in_background(key, map(ran.append, letters))
    loop.advance()
    assert "".join(ran) == "axby"


@pytest.mark.parametrize("delays", [(1, 5), (5, 1)])
def test_of_two_timers_with_one_key_the_earlier_stands(loop, delays):
    ran = []
    for delay in delays:
        loop.later("key", delay, partial(ran.append, delay))
    loop.advance(0.5)
    assert ran == []
    loop.advance(0.5)
    loop.advance(10)
    assert ran == [1]


def test_a_timer_can_cancel_another_that_is_due_too(loop):
    ran = []
    loop.later("first", 1, partial(loop.cancel, "second"))
    loop.later("second", 1, partial(ran.append, "second"))
    loop.advance(1)
    assert ran == []


def test_an_exception_is_logged_and_stops_neither_the_loop_nor_a_periodic_job(loop, caplog):
    loop.every("periodic", 1, lambda: 1 / 0)
    loop.in_background("sweep", (1 / number for number in (1, 0)))
    loop.advance(1)
    loop.advance(1)
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError] * 3
    ran = []
    loop.in_background("sweep", map(ran.append, "a"))
    loop.advance()
    assert ran == ["a"]


def test_a_descriptor_is_read_until_it_is_ignored(loop):
    read_end, write_end = os.pipe()
    with open(read_end, "rb", 0) as reader, open(write_end, "wb", 0) as writer:
        received = []
        loop.on_readable(read_end, lambda: received.append(reader.read(1)))
        writer.write(b"a")
        loop.advance()
        loop.ignore(read_end)
        writer.write(b"b")
        loop.advance()
    assert received == [b"a"]


def test_only_a_running_job_counts_as_a_stall(loop):
    stalls = []

    def slow():
        loop.now += 7
        stalls.append(loop.stalled_for())

    loop.submit(slow)
    loop.advance(100)
    assert (stalls, loop.stalled_for()) == ([7], 0)
