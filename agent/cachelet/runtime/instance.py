"""Makes sure that only one agent runs for each socket."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cachelet.errors import InputError, OperationError


@contextmanager
def claim(socket_path: Path) -> Iterator[None]:
    """Makes the socket's folder and holds its lock, which the kernel releases however the process ends.

    The lock file is never removed: two processes could then each lock a file of that name.
    """
    if socket_path.name in ("", ".."):
        raise InputError(f"{socket_path} is a folder; give --socket the path of a socket")
    path = socket_path.with_name(f"{socket_path.name}.lock")
    try:
        path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_CLOEXEC, 0o600)
    except OSError as error:
        raise OperationError(
            f"cannot create {error.filename}: {error.strerror}; run as root, or give --socket a folder of your own"
        ) from error
    try:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OperationError(f"another cachelet is already running on {socket_path}; stop it first") from None
        yield
    finally:
        os.close(fd)
