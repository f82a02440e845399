"""What users install: the wheel and the systemd units."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.support.needs import need
from tests.support.paths import ROOT

SOURCES = ROOT / "agent"


def run(*command: str | Path, **options) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def wheel(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def command(wheel: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """`cachelet` in a new venv, which has only the wheel and what the wheel says it depends on."""
    venv = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    run(*pip, "install", "--no-compile", "--only-binary=:all:", "--constraint", ROOT / "constraints.txt", wheel)
    return venv / "bin/cachelet"


@pytest.mark.slow
def test_the_wheel_holds_every_file_of_the_package_and_nothing_else(wheel):
    files = [path for path in (SOURCES / "cachelet").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {str(path.relative_to(SOURCES)) for path in files}


@pytest.mark.slow
def test_the_wheel_is_pure_python_and_carries_its_licence(wheel):
    assert wheel.name.endswith("-py3-none-any.whl")
    assert any(name.endswith("/licenses/LICENSE") for name in zipfile.ZipFile(wheel).namelist())


@pytest.mark.slow
def test_the_installed_command_runs_the_demo_away_from_the_checkout(command, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    assert "Applied" in run(command, "demo", cwd=tmp_path, env=environment).stdout


@pytest.fixture
def units(tmp_path: Path) -> list[Path]:
    """The units, naming the command by its path here, as systemd looks only in the system's folders."""
    need(shutil.which("systemd-analyze"), "needs systemd-analyze")
    scripts = sysconfig.get_path("scripts")
    for unit in (ROOT / "systemd").glob("*.service"):
        (tmp_path / unit.name).write_text(re.sub(r"(?m)^ExecStart=", f"ExecStart={scripts}/", unit.read_text()))
    return sorted(tmp_path.iterdir())


def test_systemd_finds_nothing_wrong_with_the_units(units):
    done = run("systemd-analyze", "verify", *units)
    # A misspelt setting is only a warning, and the host's own units may have some.
    assert [line for line in done.stderr.splitlines() if "cachelet" in line] == []


def test_systemd_rates_the_agent_as_confined(units, tmp_path):
    run("systemd-analyze", "security", "--offline=true", "--threshold=40", tmp_path / "cachelet.service")
