import subprocess
import sys

import pytest

from cachelet.errors import OperationError
from cachelet.runtime.instance import claim

HOLD = """
import pathlib, sys
from cachelet.runtime.instance import claim
with claim(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


def test_a_second_daemon_is_refused_until_the_first_is_killed(folder):
    path = folder / "new" / "agent.sock"
    with subprocess.Popen([sys.executable, "-c", HOLD, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline()
        with pytest.raises(OperationError, match="another cachelet is already running"), claim(path):
            pass
        first.kill()
    with claim(path):
        assert path.parent.is_dir()


def test_a_claim_is_for_one_socket_and_ends_with_its_block(folder):
    for _ in range(2):
        with claim(folder / "a.sock"), claim(folder / "b.sock"):
            pass


def test_a_folder_that_cannot_be_made_is_explained(folder):
    (folder / "file").touch()
    with pytest.raises(OperationError, match=r"cannot create .*--socket"), claim(folder / "file" / "agent.sock"):
        pass
