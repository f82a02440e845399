"""The daemon's socket in the file system: only ever its owner's, and never in the place of something else."""

import os
import shutil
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


def knock(path: Path) -> None:
    """Connect and hang up. Raises the OSError that says why one cannot."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        probe.connect(str(path))


@contextmanager
def published(path: Path, bind: Callable[[str], object]) -> Iterator[None]:
    """Have `bind` make a socket at the address that it is given, and keep that socket at `path`."""
    check_length(path)
    with ExitStack() as stack:
        try:
            _check_vacant(path)
            path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
            with _drafted(path.parent, bind, stack) as draft:
                ours = os.stat(draft)
                os.replace(draft, path)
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


@contextmanager
def _drafted(folder: Path, bind: Callable[[str], object], lasting: ExitStack) -> Iterator[str]:
    """A socket is bound with the process's umask, which one thread cannot change. So it is made in a private folder."""
    private = tempfile.mkdtemp(prefix=".bind-", dir=folder)
    try:
        # By descriptor the address is short whatever `folder` is. gRPC unlinks that address when it stops, so the
        # number must not come to mean another folder before then.
        handle = os.open(private, os.O_PATH | os.O_CLOEXEC)
        lasting.callback(os.close, handle)
        draft = f"/proc/self/fd/{handle}/{os.path.basename(private)}"
        bind(draft)
        os.chmod(draft, 0o600)
        yield draft
    finally:
        shutil.rmtree(private)


def _check_vacant(path: Path) -> None:
    try:
        if not stat.S_ISSOCK(path.lstat().st_mode):
            raise InputError(f"{path} exists and is not a socket; move it away, or give --socket another path")
        knock(path)
    except (FileNotFoundError, ConnectionRefusedError):
        return
    raise OperationError(f"another program listens on {path}; stop it, or give --socket another path")
