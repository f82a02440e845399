"""What kubectl's users expect of every command."""

import os
import pty
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version

import pytest
import typer.main

from cachelet.cli.main import app
from cachelet.tools.debug.pods import PodSpec
from tests.support.paths import ROOT

CACHELET = [sys.executable, "-m", "cachelet"]


def commands(command, words=()):
    below = getattr(command, "commands", {})
    return [each for name, sub in below.items() for each in commands(sub, (*words, name))] if below else [words]


COMMANDS = commands(typer.main.get_command(app))


@pytest.mark.slow
@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_every_command_has_help_with_examples_and_is_in_the_manual(cachelet, words):
    result = cachelet(*words, "--help")
    assert result.code == 0
    assert f"cachelet {' '.join(words)}" in result.out.partition("Examples:")[2]
    assert max(map(len, result.out.splitlines())) <= 80
    assert f"`{' '.join(words)}" in (ROOT / "docs/cli.md").read_text(encoding="utf-8")


def test_the_version_is_the_packages(cachelet):
    assert cachelet("--version") == (0, f"cachelet {version('cachelet')}\n", "")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plan", "either --profile"),
        ("plan --profile skx --resctrl-root .", "either --profile"),
        ("plan --profile sxk", "did you mean"),
        ("plan --profile amd:cdpl2", "cannot be mounted with 'cdpl2'"),
        ("plan --resctrl-root .", "resctrl is not mounted there"),
        ("plan --profile skx -f none.yaml", "none.yaml: No such file"),
        ("plan --profile skx -f .", "has no .yaml"),
        ("plan --profile skx --config .", "Is a directory"),
        ("plan --profile skx --config - -f -", "cannot both"),
        ("plan --profile skx --node-label pool", "expected KEY=VALUE"),
        (f"status --socket {'x' * 200}", "may have 107 bytes"),
        ("debug start Web", "is no pod's name"),
        ("debug start web --threads 0", "expected 1 to 1000"),
        ("debug start web --load nan", "expected 0 to 1"),
        ("debug start web -a k=\udcff", "is not UTF-8"),
        ("debug annotate web cache", "expected KEY=VALUE"),
        ("debug stop", "or give --all"),
        ("debug replay slotz", "did you mean 'slots'?"),
        ("debug replay slots --simulate --keep", "cannot be given with"),
        ("debug scenarios none", "there is no scenario"),
        ("doctor --host-root none", "is no folder"),
        ("cleanup --resctrl-root none --keep-network --proxy-dir .", "check --resctrl-root"),
    ],
    ids=ascii,
)
def test_a_mistake_gets_one_line_and_exit_status_2(cachelet, monkeypatch, tmp_path, line, message):
    monkeypatch.chdir(tmp_path)
    assert message in cachelet(*line.split()).error_line()


@pytest.mark.parametrize(("line", "message"), [("stauts", "status"), ("status -o xml", "'json'"), ("explain", "POD")])
def test_a_usage_error_names_what_was_expected(cachelet, line, message):
    result = cachelet(*line.split())
    assert result.code == 2
    assert message in result.err.splitlines()[-1]


@pytest.mark.parametrize("line", ["status", "explain web", "debug start web", "debug list", "debug replay slots"])
def test_a_daemon_that_is_down_is_a_problem_with_a_remedy(cachelet, line):
    assert "start `cachelet run`" in cachelet(*line.split()).error_line(1)


@pytest.mark.slow
@pytest.mark.parametrize(("word", "unwanted"), [("--help", {"grpc", "yaml"}), ("status", set())])
def test_help_and_status_load_no_heavy_client(daemon, word, unwanted):
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "cachelet", word], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "typer" in loaded) == (0, True)
    assert not loaded & {"kubernetes", "pyroute2", "mfusepy", "prometheus_client", *unwanted}


def on_a_terminal(*words, **environment):
    ours, theirs = pty.openpty()
    with subprocess.Popen([*CACHELET, *words], stdout=theirs, env={"TERM": "xterm", **environment}):
        os.close(theirs)
        screen = b""
        with suppress(OSError):  # A pty raises this once its other end has closed.
            while chunk := os.read(ours, 4096):
                screen += chunk
    os.close(ours)
    assert b"CACHE WAYS" in screen
    return screen


@pytest.mark.slow
def test_colour_is_for_a_terminal_and_never_under_no_color(cachelet):
    words = "plan", "--profile", "skx"
    assert b"\x1b[" in on_a_terminal(*words)
    assert b"\x1b" not in on_a_terminal(*words, NO_COLOR="1")
    assert "\x1b" not in cachelet(*words).out


@pytest.mark.slow
def test_bash_completes_commands_profiles_and_pods(daemon):
    daemon.runtime.start(PodSpec("shop/web"))
    script = """
        source <(cachelet completion bash)
        offer() { COMP_WORDS=(cachelet "$@"); COMP_CWORD=$#; _cachelet_completion cachelet; echo "${COMPREPLY[@]}"; }
        offer expl; offer plan --profile amd-g; offer explain sh
    """
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env={**os.environ, "PATH": path})
    assert (done.stdout.split("\n"), done.stderr) == (["explain", "amd-gaps", "shop/web", ""], "")
