"""One test for each way to end, which test_places.py runs. The file's name keeps it out of the suite."""

import os
import signal
import socket

import pytest

from tests.support.logs import show_on_failure
from tests.support.needs import need

pytestmark = pytest.mark.isolated


def test_passes():
    assert socket.gethostname() == "node1"


def test_fails(tmp_path):
    show_on_failure(tmp_path / "daemon.log")
    (tmp_path / "daemon.log").write_text("last" + " words")
    pytest.fail("on purpose")


def test_lacks_something():
    need(False, "needs a unicorn")


def test_crashes():
    os.kill(os.getpid(), signal.SIGKILL)


def test_never_runs():
    pass
