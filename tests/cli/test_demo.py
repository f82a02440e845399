"""`cachelet demo`, as a process of its own."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow
NOBODY = 65534
_SCALE = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9}


@pytest.fixture
def scratch():
    """pytest's own folder is closed to other users."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


def demo(scratch, *arguments, prefix=()):
    command = [*prefix, sys.executable, "-B", "-m", "cachelet", "demo", *arguments]
    environment = {"PATH": os.environ["PATH"], "TMPDIR": str(scratch), "COLUMNS": "80", "LC_ALL": "C.UTF-8"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=environment, cwd="/", encoding="utf-8", **pipes)


def without_root():
    if os.geteuid():
        return []
    prefix = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    # setpriv has root's rights until it has started a program, hence env.
    probe = subprocess.run([*prefix, "env", sys.executable, "-B", "-c", "import cachelet.pod"], capture_output=True)
    if probe.returncode:
        # The checkout or Python is in root's home. This lets it read, and no more.
        prefix += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return prefix


def processes_in(scratch):
    return [
        p for p in psutil.process_iter(["cmdline"]) if any(str(scratch) in word for word in p.info["cmdline"] or ())
    ]


def test_the_demo_shows_every_step_without_root_and_leaves_nothing(scratch):
    process = demo(scratch, prefix=without_root())
    text, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    assert max(map(len, text.splitlines())) <= 80
    _, sharing, exclusive, throttling, mistake, drift, guard, stopping = re.split(r"\n\d\. ", text)

    assert re.search(r"cachelet-shared-1 +2 +····███████ ", sharing)
    assert re.search(r"\n/ +0 +···████████ ", exclusive)
    assert re.search(r"cachelet-exclusive-\w+ +1 +███········ ", exclusive)

    assert throttling.count("simulated (skx), not measured") == 2
    assert re.search(r"CLASS\njobs/scan ", throttling)
    before, after = (float(n) * _SCALE[unit] for n, unit in re.findall(r"\njobs/scan +([\d.]+)(\w?)B/s", throttling))
    assert after < before / 2
    assert re.search(r"\njobs/scan +\S+ +10% ", throttling)

    assert "Rejected" in mistake
    right, broken, repaired = re.findall(r"\n(?:before|broken|repaired) +(.*)", drift)
    assert right == repaired != broken

    calm, flooded, throttled, ended = map(float, re.findall(r"socket 0: ([\d.]+)GB/s", guard))
    assert ended < throttled < 80 < flooded
    assert calm < throttled
    own, _, capped, released = re.findall(r"batch has (.*)", guard)
    assert own == released != capped

    assert re.findall(r"\n(\S+) +0 +(\S+)", stopping) == [("/", "█" * 11), ("cachelet-class-batch", "████·······")]
    assert (list(scratch.iterdir()), processes_in(scratch)) == ([], [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_a_demo_that_is_interrupted_leaves_no_process(scratch, number):
    process = demo(scratch, "--pause", "1")
    wait_for("a pod's process", lambda: processes_in(scratch))
    process.send_signal(number)
    _, errors = process.communicate()
    wait_for("the pods' processes to end", lambda: not processes_in(scratch))
    if number is signal.SIGINT:
        assert (process.returncode, errors, list(scratch.iterdir())) == (130, "", [])
