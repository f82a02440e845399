"""The log in real processes, whose standard error is a pipe."""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from cachelet.pod import Pod
from cachelet.runtime.client import AgentClient
from tests.support.fake_nri import FakeNri
from tests.support.waiting import wait_until_equal

PRELUDE = """
import logging, os, sys, threading
from cachelet.service import logs
logs.configure("info", as_json=True)
log = logging.getLogger("cachelet.test")
def flood(count):
    for number in range(count):
        log.info("%d %s", number, "x" * 1000)
"""


@contextmanager
def python(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, *arguments], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def messages(text):
    return [json.loads(line)["message"] for line in text.splitlines()]


def fill_standard_error(process):
    """Opening it anew gives a descriptor that can be non-blocking while the process's own is not."""
    with open(os.open(f"/proc/self/fd/{process.stderr.fileno()}", os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as pipe:
        while pipe.write(b"\n" * 4096) or pipe.write(b"\n"):
            pass


@pytest.mark.parametrize("blocking", [True, False])
def test_exit_writes_all_that_is_queued_in_order(blocking):
    with python("-c", PRELUDE + f"os.set_blocking(2, {blocking}); flood(500); print(flush=True)") as process:
        process.stdout.readline()
        assert [int(line.split()[0]) for line in messages(process.stderr.read())] == list(range(500))


def test_lines_that_do_not_fit_are_counted_and_reported_once_there_is_room():
    with python("-c", PRELUDE + "flood(3000); print(logs.dropped_lines(), flush=True); input()") as process:
        dropped = int(process.stdout.readline())
        lines = messages(process.communicate("\n", 60)[1])
    reported = [int(match[1]) for line in lines if (match := re.match(r"dropped (\d+) log lines", line))]
    assert sum(reported) == dropped == 3000 - (len(lines) - len(reported)) > 0


def test_exit_does_not_wait_for_a_pipe_that_nobody_reads():
    with python("-c", PRELUDE + "flood(3000)") as process:
        assert process.wait(60) == 0


def test_a_commands_last_error_does_not_wait_for_it_either():
    failing = "from cachelet.cli.main import main; main(['scheduler', '--lease', 'nonsense'])"
    with python("-c", PRELUDE + f"flood(3000); {failing}") as process:
        assert process.wait(60) == 2


def test_lines_are_counted_when_the_reader_has_gone():
    with python("-c", PRELUDE + "input(); flood(5); logs.flush(); print(logs.dropped_lines())") as process:
        process.stderr.close()
        print(file=process.stdin, flush=True)
        assert (process.stdout.read(), process.wait(60)) == ("5\n", 0)


def test_a_bad_format_and_a_threads_exception_are_log_lines_too():
    with python("-c", PRELUDE + "log.info('%d', 'text'); threading.Thread(target=lambda: 1 / 0).start()") as process:
        bad_format, exception = messages(process.communicate(timeout=60)[1])
    assert "cannot format" in bad_format
    assert "ZeroDivisionError" in exception


def start_pod(runtime, name, cache, pid=0):
    cgroup = f"/kubepods/burstable/pod{name}"
    pod = Pod(name, "default", name, annotations={"cachelet.io/cache": cache}, cgroup_parent=cgroup)
    runtime.run_sandbox(pod)
    runtime.create_container(pod)
    runtime.start_container(pod, pid)


def test_the_agent_works_and_ends_while_nobody_reads_its_log():
    with tempfile.TemporaryDirectory() as name, FakeNri(Path(name, "nri.sock")) as runtime:
        socket = Path(name, "agent.sock")
        flags = ["--simulate", "skx", "--socket", socket, "--nri-socket", runtime.socket_path, "--cgroup-root", name]
        with python("-m", "cachelet", "run", *flags) as agent:
            runtime.accept()
            fill_standard_error(agent)
            for number in range(300):
                start_pod(runtime, f"web-{number}", "25%")
            with python("-c", "input()") as container, AgentClient(socket, timeout=60) as client:
                (cgroup := Path(name, "kubepods/burstable/podlast/main")).mkdir(parents=True)
                (cgroup / "cgroup.procs").write_text(f"{container.pid}\n")
                start_pod(runtime, "last", "50%", container.pid)  # It needs a new group, and so the flock.
                wait_until_equal(lambda: client.status()["pods"].get("default/last", {}).get("state"), "Applied")
            agent.terminate()
            assert agent.wait(60) == 0
