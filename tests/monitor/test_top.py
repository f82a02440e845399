"""`cachelet top`."""

import io
import json
import os
import pty
import select
import signal
import subprocess
import sys
import termios
from dataclasses import replace

import pytest
from rich.console import Console

from cachelet.api.document import from_json
from cachelet.api.usage import Usage
from cachelet.cli import top_view
from cachelet.cli.main import main
from cachelet.cli.top_live import Screen
from cachelet.cli.top_view import View
from tests.monitor.metered import MeteredNode
from tests.support.node import pod
from tests.support.waiting import wait_for

LONG = "spark-executor-of-a-nightly-job-7d9f8b6c5-x2k4p"


@pytest.fixture(scope="module")
def usage():
    """The usage of a node with 16 domains. `hog` uses all the bandwidth it may, and `roomy` holds the most cache."""
    node = MeteredNode("amd-gaps")
    node.run(pod("hog", bandwidth="6GB/s", cache="4Mi"), pod("roomy", cache="75%"))
    node.run(*(pod(f"idle-{number:02}") for number in range(20)), replace(pod("long"), name=LONG), threads=1)
    node.work()
    node.read()
    node.work(hog=4, roomy=0.5, long=0.1)
    return from_json(Usage, node.usage())


def terminal(width=80, height=24):
    return Console(file=io.StringIO(), width=width, height=height, markup=False)


def printed_once(usage, view):
    top_view.draw_usage(console := terminal(), usage, view)
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


def screen_after(usage, *keys, width=80, height=24):
    screen = Screen(console := terminal(width, height), usage, View())
    for key in keys:
        screen.press(key)
        screen.frame()
    console.print(screen.frame())
    return console.file.getvalue().splitlines()


def names(lines):
    return [line.split()[0].removeprefix("default/") for line in lines if line.startswith("default/")]


def test_usage_is_shown_beside_the_limit_and_equal_domains_share_a_row(usage):
    lines = printed_once(usage, View("hog", domains=True))
    at = lines.index("POD BANDWIDTH LIMIT USED CACHE GRANTED USED STATE")
    assert lines[at + 1 : at + 5] == [
        "default/hog 6GB/s 6GB/s 100% 4Mi 4Mi 100% Applied",
        "domain 0 6GB/s 6GB/s 100% 4Mi 4Mi 100%",
        "domains 1-7,16-23 - 6GB/s - 0B 4Mi 0%",
        "",
    ]
    assert "cachelet-pod-hog 1 ██·············· 4Mi 6GB/s" in lines


def test_keys_sort_scroll_and_hide_the_map(usage):
    assert names(screen_after(usage))[:2] == names(screen_after(usage, "c", "b"))[:2] == ["hog", "roomy"]
    assert names(screen_after(usage, "c"))[:2] == ["roomy", "hog"]
    assert names(screen_after(usage, "j", "j", "k"))[0] == "roomy"
    assert names(screen_after(usage, *"     "))[-1] == "idle-19"
    assert len(names(screen_after(usage, "m"))) > len(names(screen_after(usage)))


@pytest.mark.parametrize(("width", "height"), [(80, 24), (80, 12), (45, 20), (200, 50)])
def test_a_frame_fits_the_terminal_and_cuts_no_figure(usage, width, height):
    for keys in ("", "d", "m"):
        lines = screen_after(usage, *keys, width=width, height=height)
        assert len(lines) <= height
        assert {"6GB/s", "4Mi"} <= set(next(line for line in lines if line.startswith("default/hog")).split())


def test_state_class_and_limit_fit_80_columns_beside_a_usual_name():
    node = MeteredNode("skx", "classes: {batch: {bandwidth: 30%}, latency-critical-frontends: {cache: 50%}}")
    node.run(pod("reindex-x2k4p", class_="batch"), pod("web", class_="latency-critical-frontends"), pod("plain"))
    usage = from_json(Usage, node.usage())
    rows = {words[0]: words[1:] for words in map(str.split, screen_after(usage)) if words}
    assert {"30%", "Applied", "batch"} <= set(rows["default/reindex-x2k4p"])
    assert rows["default/web"][-2:] == ["Applied", "latency-c…"]
    assert rows["default/plain"][-2:] == ["Unmanaged", "-"]
    assert any(line.rstrip().endswith("latency-critical-frontends") for line in screen_after(usage, "m", width=200))


@pytest.mark.parametrize("width", [30, 45, 60, 200])
def test_the_legend_explains_only_columns_that_are_shown(usage, width):
    top_view.draw_usage(console := terminal(width), usage, View())
    for lines in (console.file.getvalue().splitlines(), screen_after(usage, width=width, height=80)):
        headers, text = next(line for line in lines if line.startswith("POD ")).split(), " ".join(lines)
        assert ("USED is" in text, "Limits are" in text) == ("USED" in headers, "LIMIT" in headers)


def test_a_long_name_keeps_the_end_that_tells_it_apart(usage):
    assert names(screen_after(usage))[2].endswith("~x2k4p")


def test_the_unmeasured_come_last_with_the_reason_and_names_stay_text():
    node = MeteredNode("skx", "monitoring: managed")
    node.run(replace(pod("a"), name="\x1b[2J[red]"), pod("z", cache="25%"))
    lines = printed_once(from_json(Usage, node.usage()), View())
    assert names(lines)[:2] == ["z", "\\x1b[2J[red]"]
    assert "default/\\x1b[2J[red] - - - 16Mi - Unmanaged" in lines
    assert "default/\\x1b[2J[red] is not monitored: the config leaves it out" in lines


def top(daemon, capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(["top", "--socket", str(daemon.options.socket), *arguments])
    return ended.value.code, *capsys.readouterr()


def test_once_and_json_for_scripts(daemon, capsys):
    for each in daemon.pod("web", cache="25%"), daemon.pod("db"):
        daemon.run(each)
        daemon.entry(each)
    code, out, _ = top(daemon, capsys, "--once", "-n", "0.1")
    assert (code, sorted(names(out.splitlines()))) == (0, ["db", "web"])
    assert "simulated (skx), not measured" in out
    document = json.loads(top(daemon, capsys, "-o", "json", "-n", "0.1", "web")[1])
    assert (document["simulated"], list(document["pods"])) == ("skx", ["default/web"])
    assert document["seconds"] >= 0.1
    assert document["pods"]["default/web"].keys() > {"bytesPerSecond", "localBytesPerSecond", "occupancyBytes"}


@pytest.mark.parametrize("flag", ["--interval=0", "--interval=nan", "--interval=1e9", "--sort=size"])
def test_a_bad_flag_is_named(daemon, capsys, flag):
    code, out, error = top(daemon, capsys, flag)
    assert (code, out, flag.partition("=")[0] in error) == (2, "", True)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["q", signal.SIGINT, signal.SIGTERM])
def test_on_a_terminal_it_follows_the_daemon_and_leaves_the_terminal_as_it_was(daemon, ending):
    ours, theirs = pty.openpty()
    before, seen = termios.tcgetattr(theirs), bytearray()

    def until(text):
        def arrived():
            while select.select([ours], [], [], 0)[0]:
                seen.extend(os.read(ours, 65536))
            return text.encode() in seen

        wait_for(text, arrived)
        del seen[: seen.index(text.encode())]

    command = [sys.executable, "-m", "cachelet", "top", "-n", "0.1", "--socket", daemon.options.socket]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    try:
        until("No pods.")
        if ending == "q":
            daemon.run(daemon.pod("web"))
            until("default/web")
            os.write(ours, b"\x1b[Dd")  # The left arrow's escape sequence ends in a D.
            until("domain 0")
            daemon.stop()
            until("Trying again")
            daemon.start()
            until("default/web")
            os.write(ours, b"q")
        else:
            process.send_signal(ending)
        until("\x1b[?1049l")  # This leaves the alternate screen.
        assert process.wait(60) == (0 if ending == "q" else 128 + ending)
        assert termios.tcgetattr(theirs) == before
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
