"""Reads the commands of a guide, and types them into a shell as its reader would."""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tests.support.paths import ROOT
from tests.support.waiting import wait_for, wait_until_equal

GUIDES = ROOT / "docs/guides"
_SESSION = re.compile(r"```console\n(.*?)```", re.DOTALL)
_STEP = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_INDENTED = re.compile(r"^ {4,}((?:cachelet|kubectl|helm) (?:.*\\\n)*.*)", re.MULTILINE)
_UID = re.compile(r"(?<=exclusive-)[0-9a-f]{8}")
_CAP = re.compile(r"(?<= 6Mi   )[1-9]0%$", re.MULTILINE)  # the end of the batch class's row in the guard's guide


class Step(NamedTuple):
    command: str
    shown: str

    @property
    def words(self) -> list[str]:
        return shlex.split(self.command.replace("\\\n", ""))


def steps_of(guide: str) -> list[Step]:
    """The commands that stand with their output."""
    sessions = "".join(_SESSION.findall((GUIDES / f"{guide}.md").read_text(encoding="utf-8")))
    return [Step(*each) for each in _STEP.findall(sessions)]


def cluster_commands(guide: str) -> list[list[str]]:
    """The words of the commands that stand without output."""
    prose = _SESSION.sub("", (GUIDES / f"{guide}.md").read_text(encoding="utf-8"))
    return [Step(command, "").words for command in _INDENTED.findall(prose)]


def _comparable(output: str) -> str:
    """A debug pod's uid is random, and the guard's cap follows the CPU time that the job gets."""
    return _CAP.sub("*", _UID.sub("*", output))


class Reader:
    def __init__(self, shell: subprocess.Popen[str], steps: list[Step]) -> None:
        self._shell = shell
        self.remaining = steps

    def type(self, command: str) -> tuple[str, int]:
        print(f'{command}\necho "ended with $?"', file=self._shell.stdin, flush=True)
        output = ""
        for line in self._shell.stdout:
            if line.startswith("ended with "):
                return output, int(line.split()[-1])
            output += line
        raise AssertionError(f"the shell ended at {command!r}:\n{output}")

    def follow(self, until: str = "") -> None:
        """Goes on to just before the next command that starts with `until`, or to the end."""
        while self.remaining and not (until and self.remaining[0].command.startswith(until)):
            self._take(self.remaining.pop(0))
        assert self.remaining or not until, f"the guide has no further {until!r}"

    def _take(self, step: Step) -> None:
        left_out, shown = step.shown.startswith("...\n"), _comparable(step.shown.removeprefix("...\n"))

        def result() -> tuple[str, int]:
            output, code = self.type(step.command)
            lines = _comparable(output).splitlines(keepends=True)
            return "".join(lines[-shown.count("\n") :] if left_out else lines), code

        # A person types slowly, so the agent gets time to start, and to settle before it is read.
        if step.command.startswith(("cachelet status", "cachelet explain")):
            wait_until_equal(result, (shown, 0), seconds=100)  # The guard keeps a cap for a minute after a relapse.
        else:
            assert result() == (shown, 0), step.command
        if step.command.startswith("cachelet run"):
            wait_for("the agent to listen", lambda: self.type("grep -q listening $lab/agent.log")[1] == 0)


@contextmanager
def reading(guide: str) -> Iterator[Reader]:
    """Fails unless the test follows the guide to its end. Debug pods end when their folder is removed."""
    with tempfile.TemporaryDirectory() as folder, _shell(folder) as shell:
        reader = Reader(shell, [step for step in steps_of(guide) if step.words[0] != "kubectl"])
        try:
            yield reader
            assert not reader.remaining
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


def _shell(folder: str) -> subprocess.Popen[str]:
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "COLUMNS": "120",
        "TMPDIR": folder,
        "CACHELET_SOCKET": f"{folder}/no-agent.sock",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(["bash"], cwd=ROOT, env=environment, encoding="utf-8", process_group=0, **pipes)
