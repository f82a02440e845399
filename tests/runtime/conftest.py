import tempfile
from pathlib import Path

import pytest

from tests.runtime.recorder import Recorder


@pytest.fixture
def folder():
    """pytest's own folders can be too long for a socket's path."""
    with tempfile.TemporaryDirectory(prefix="cachelet-") as name:
        yield Path(name)


@pytest.fixture
def recorder():
    return Recorder()
