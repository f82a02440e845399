"""The progress bar of `plan` and `check`."""

import io

import pytest
import yaml

from cachelet.cli import progress
from cachelet.cli.main import main
from tests.cli.test_plan import pod


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("command", "last_step"), [("plan", "Planning"), ("check", "Checking workloads")])
@pytest.mark.parametrize(
    ("stream", "quiet_seconds", "is_shown"), [(Terminal, 0, True), (Terminal, 1e6, False), (io.StringIO, 0, False)]
)
def test_progress_is_shown_only_on_a_terminal_and_once_the_work_is_long(
    tmp_path, monkeypatch, capsys, command, last_step, stream, quiet_seconds, is_shown
):
    (tmp_path / "pods.yaml").write_text(yaml.safe_dump(pod("web")))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr("sys.stderr", errors := stream())
    with pytest.raises(SystemExit, match="0"):
        main([command, "--profile=skx", "-f", str(tmp_path / "pods.yaml"), "-o", "json"])
    assert (last_step in errors.getvalue()) if is_shown else not errors.getvalue()
    assert capsys.readouterr().out.startswith("{")
