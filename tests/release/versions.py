"""The released versions, installed from the repository's history, and the checkout beside them."""

import io
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.needs import need
from tests.support.paths import ROOT

# Oldest first. After adding a commit, run `hack/record-release COMMIT`.
RELEASES = [
    "21cb34e",
]

RECORDINGS = ROOT / "tests/data/releases"
PROGRAMS = Path(__file__).with_name("programs")
_INSTALLED = ROOT / "build/releases"


@dataclass(frozen=True)
class Version:
    source: Path
    site: Path | None = None  # The checkout has none, as it is installed in the virtual environment.

    def environment(self, *import_from):
        """A caller's settings must not point a subprocess at an agent or a cluster that the test did not start."""
        settings = ("CACHELET_SOCKET", "KUBERNETES_SERVICE_HOST", "NODE_NAME", "NOTIFY_SOCKET")
        inherited = {name: value for name, value in os.environ.items() if name not in settings}
        return inherited | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, (self.site, *import_from))))}

    def python(self, *arguments, cwd=None, status=0):
        """Return what the program printed, once it has ended with the expected status."""
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, env=self.environment(), cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == status, f"{command} ended with {done.returncode}:\n{done.stdout}{done.stderr}"
        return done.stdout

    def cachelet(self, *arguments, **options):
        return self.python("-m", "cachelet", *arguments, **options)

    def example(self, page):
        """The one Python example on a page of this version's manual."""
        [code] = re.findall("```python\n(.*?)```", (self.source / "docs" / page).read_text(), re.DOTALL)
        return code


CURRENT = Version(ROOT)


def is_available(commit):
    if (_INSTALLED / commit).exists():
        return True
    try:
        return subprocess.run(["git", "cat-file", "-e", commit], cwd=ROOT, capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def install(commit):
    """The release runs on the checkout's dependencies, so nothing is downloaded."""
    need(is_available(commit), f"needs git and the commit {commit}: run `git fetch --unshallow`")
    folder = _INSTALLED / commit
    if not folder.exists():
        _INSTALLED.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_INSTALLED) as temporary:
            _build(commit, Path(temporary, commit))
            with suppress(OSError):  # Another test run has installed it meanwhile.
                Path(temporary, commit).rename(folder)
    return Version(folder / "source", folder / "site")


def unpack_wheel(project, site):
    with tempfile.TemporaryDirectory() as wheels:
        CURRENT.python("-m", "hatchling", "build", "--target", "wheel", "--directory", wheels, cwd=project)
        with zipfile.ZipFile(next(Path(wheels).glob("*.whl"))) as wheel:
            wheel.extractall(site)


def _build(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / "source", [file for file in files if not file.name.startswith("tests")])
    unpack_wheel(folder / "source", folder / "site")
    CURRENT.python("-m", "compileall", "-q", folder / "site")
    descriptors = f"--descriptor_set_out={folder / 'source/proto/descriptors.pb'}"
    CURRENT.python(
        "-m", "grpc_tools.protoc", "-I.", descriptors, "agent.proto", "hooks.proto", cwd=folder / "source/proto"
    )
