import json
from typing import NamedTuple

import pytest

from cachelet.cli.main import main
from cachelet.tools.debug.daemon import simulated_daemon

CONFIG = """
classes:
  batch: {cache: 0-30%, bandwidth: 30%}
  tuned: {cache: {all: 50%, "1": "0xff"}, l2: 50%}
exclusive: {max: 50%}
namespaces:
  - {match: ["ci-*"], ceiling: {cache: 30%}}
"""


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def unwrapped(self):
        """The output on one line, with single spaces."""
        return " ".join(self.out.split())

    def error_line(self, code=2):
        """Checks that the command failed with this status and printed one line, and returns that line."""
        assert (self.code, self.out, self.err.count("\n")) == (code, "", 1), self
        return self.err


@pytest.fixture
def cachelet(capsys, monkeypatch, tmp_path):
    """Runs the command line in this process, on a screen of 80 columns and away from the machine's own agent."""
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("CACHELET_SOCKET", str(tmp_path / "s"))
    monkeypatch.setattr("cachelet.service.logs.configure", lambda *_, **__: None)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exited:
            main([*map(str, arguments)])
        return CommandResult(exited.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def daemon(cachelet, monkeypatch, request):
    """A running agent, which `cachelet` talks to. Its parameter is a profile and a config."""
    with simulated_daemon(*getattr(request, "param", ("skx", CONFIG))) as running:
        monkeypatch.setenv("CACHELET_SOCKET", str(running.socket))
        yield running
