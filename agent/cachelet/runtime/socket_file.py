"""Creates the agent's socket file. Only its owner can ever open it, and it replaces nothing but a stale socket."""

import os
import socket
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cachelet.errors import InputError, OperationError

_MAX_PATH = 107  # sun_path, less its NUL


def check_length(path: Path) -> None:
    length = len(os.fsencode(path))
    if length > _MAX_PATH:
        raise InputError(
            f"{path}: a socket's path may have {_MAX_PATH} bytes, and this has {length}; give --socket a shorter one"
        )


def check_connect(path: Path) -> None:
    """Connects and disconnects. Raises the OSError that says why a client cannot connect."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        probe.connect(str(path))


@contextmanager
def published(path: Path, bind: Callable[[str], object]) -> Iterator[None]:
    """Has `bind` make a socket at a temporary address, moves that socket to `path`, and removes it after the block.

    A socket is bound with the process's umask, which one thread cannot change. So it is made in a private folder, and
    appears at `path` only once its mode is set.
    """
    check_length(path)
    with ExitStack() as stack:
        try:
            _check_unused(path)
            path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".bind-", dir=path.parent) as private:
                # An address by descriptor is short whatever `path` is. gRPC unlinks that address when it stops, so
                # the descriptor stays open until then, or its number could come to mean another folder.
                folder = os.open(private, os.O_PATH | os.O_CLOEXEC)
                stack.callback(os.close, folder)
                address = f"/proc/self/fd/{folder}/{os.path.basename(private)}"
                bind(address)
                os.chmod(address, 0o600)
                ours = os.stat(address)
                os.replace(address, path)
        except OSError as error:
            raise OperationError(
                f"cannot listen on {path}: {error.strerror or error}; "
                "run as root, or give --socket a folder of your own"
            ) from error
        try:
            yield
        finally:
            with suppress(OSError):
                if os.path.samestat(path.lstat(), ours):
                    path.unlink()


def _check_unused(path: Path) -> None:
    try:
        if not stat.S_ISSOCK(path.lstat().st_mode):
            raise InputError(f"{path} exists and is not a socket; move it away, or give --socket another path")
        check_connect(path)
    except (FileNotFoundError, ConnectionRefusedError):
        return
    raise OperationError(f"another program listens on {path}; stop it, or give --socket another path")
