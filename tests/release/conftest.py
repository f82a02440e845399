import tempfile
from pathlib import Path

import pytest

from tests.release.versions import RECORDINGS, RELEASES, install, is_available


@pytest.fixture(scope="module", params=RELEASES)
def commit(request):
    return request.param


@pytest.fixture(scope="module")
def release(commit):
    return install(commit)


@pytest.fixture(scope="module")
def recording(commit):
    """The folder of what the release stored and printed."""
    return RECORDINGS / commit


@pytest.fixture
def folder():
    """Unlike `tmp_path`, it is short enough to hold a unix socket."""
    with tempfile.TemporaryDirectory() as temporary:
        yield Path(temporary).resolve()


def pytest_collection_finish(session):
    """Install the releases before the VM boots, where that would take minutes."""
    if any(item.get_closest_marker("vm") and "release" in item.fixturenames for item in session.items):
        for commit in filter(is_available, RELEASES):
            install(commit)
