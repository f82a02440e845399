"""Mounts the simulator with FUSE. Linux itself provides inotify and flock, as every change goes through it."""

import errno
import itertools
import os
import shutil
import signal
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from cachelet.errors import InputError, OperationError
from cachelet.resctrl.port import TOPOLOGY_ATTRIBUTE
from cachelet.resctrl.topology import spell_topology
from cachelet.sim.kernel import OpenFile, SimulatedResctrl

_DEVICE = "/dev/fuse"
_INSTALL = "install it with `apt-get install fuse3` or `dnf install fuse3 fuse3-libs`"
_INSTEAD = "`cachelet run --simulate PROFILE` needs no FUSE"
_FAULT_ATTRIBUTES = {"user.all_dirty": (b"0", b"1"), "user.ctr_flags": (b"0", b"1", b"2")}


def serve(sim: SimulatedResctrl, folder: Path, mounted: Callable[[], None] = lambda: None) -> None:
    """Serves until SIGINT, SIGTERM, SIGHUP or an umount, and unmounts. Call it from the main thread."""
    _check_mount_point(folder)
    mfusepy = _load_fuse()
    operations = _Operations(sim, mounted, writer=lambda: int(mfusepy.fuse_get_context()[2]))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # libfuse handles only the signals that nobody else does
    try:
        mfusepy.FUSE(
            operations,
            str(folder.absolute()),
            foreground=True,
            nothreads=True,
            fsname="cachelet-sim",
            direct_io=True,  # every read and write must reach us, whatever size the file claims
            hard_remove=True,
            entry_timeout=0,
            attr_timeout=0,
            **({"big_writes": True} if mfusepy.fuse_version_major == 2 else {}),
        )
    except RuntimeError as error:
        if not operations.started:  # libfuse reports an end by signal as a failure too
            raise OperationError(
                f"{folder}: FUSE could not mount it. In a container, add the capability SYS_ADMIN; {_INSTEAD}"
            ) from error


def _check_mount_point(folder: Path) -> None:
    try:
        if not folder.exists():
            folder.mkdir()
        entries = os.listdir(folder)
    except OSError as error:
        if error.errno == errno.ENOTCONN:
            raise InputError(f"{folder}: a killed mount is still there; run `fusermount3 -u {folder}`") from error
        raise InputError(f"{folder}: {error.strerror}; give an empty folder to mount on") from error
    if entries:
        problem = "something is already mounted there" if os.path.ismount(folder) else "the folder is not empty"
        raise InputError(f"{folder}: {problem}; give an empty folder to mount on")


def _load_fuse() -> Any:
    try:
        import mfusepy
    except (OSError, AttributeError) as error:  # no libfuse, or one that it cannot use
        raise OperationError(f"FUSE is missing ({error}); {_INSTALL}. {_INSTEAD}") from error
    if not os.path.exists(_DEVICE):
        raise OperationError(
            f"{_DEVICE} is missing; run `modprobe fuse`, or start the container with `--device {_DEVICE}`. {_INSTEAD}"
        )
    if not os.access(_DEVICE, os.R_OK | os.W_OK):
        raise OperationError(f"this user may not open {_DEVICE}; run as root, or give it the mode 666. {_INSTEAD}")
    if os.geteuid() != 0 and not (shutil.which("fusermount3") or shutil.which("fusermount")):
        raise OperationError(f"fusermount3 is missing; {_INSTALL}. {_INSTEAD}")
    return mfusepy


def _error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


@dataclass
class _Handle:
    path: str
    opened: OpenFile | None = None  # None for a folder
    content: bytes | None = None  # as of the read at offset 0, so that a long `tasks` is not torn


class _Operations:
    """mfusepy's callbacks. Those of an open file get no path, so that they reach us after its group is removed."""

    use_ns = flag_nopath = flag_nullpath_ok = True

    def __init__(self, sim: SimulatedResctrl, mounted: Callable[[], None], writer: Callable[[], int]) -> None:
        self._sim, self._mounted, self._writer = sim, mounted, writer
        self._handles: dict[int, _Handle] = {}
        self._numbers = itertools.count(1)
        now = time.time_ns()
        self._common = {"st_uid": os.getuid(), "st_gid": os.getgid(), "st_atime": now, "st_mtime": now, "st_ctime": now}
        self.started = False

    def init(self, _path: str) -> None:
        self.started = True
        self._mounted()

    def getattr(self, path: str | None, number: int | None = None) -> dict[str, int]:
        handle = self._handles.get(number or 0)
        mode = handle.opened.file.mode if handle and handle.opened else self._sim.mode(path or "")
        # One link tells `find` that it cannot count on a folder's links to know its subfolders.
        return {"st_mode": mode, "st_nlink": 1, **self._common}

    def access(self, path: str, wanted: int) -> None:
        mode = self._sim.mode(path)
        if stat.S_ISREG(mode) and wanted & ~(mode >> 6):
            raise _error(errno.EACCES)

    def _add_handle(self, handle: _Handle) -> int:
        number = next(self._numbers)
        self._handles[number] = handle
        return number

    def open(self, path: str, flags: int) -> int:
        return self._add_handle(_Handle(path, self._sim.open(path, writing=flags & os.O_ACCMODE != os.O_RDONLY)))

    def opendir(self, path: str) -> int:
        return self._add_handle(_Handle(path))

    def release(self, _path: str | None, number: int) -> None:
        del self._handles[number]

    releasedir = release

    def readdir(self, _path: str | None, number: int) -> list[tuple[str, int, int]]:
        path = self._handles[number].path
        folders = {".", "..", *self._sim.folders(path)}
        names = [".", "..", *self._sim.listdir(path)]
        return [(name, stat.S_IFDIR if name in folders else stat.S_IFREG, 0) for name in names]

    def read(self, _path: str | None, size: int, offset: int, number: int) -> bytes:
        handle = self._handles[number]
        assert handle.opened
        if offset == 0 or handle.content is None:
            handle.content = os.fsencode(self._sim.read_open(handle.opened))
        return handle.content[offset : offset + size]

    def write(self, _path: str | None, data: bytes, _offset: int, number: int) -> int:
        opened = self._handles[number].opened
        assert opened
        self._sim.write_open(opened, os.fsdecode(data), self._writer())
        return len(data)

    def mkdir(self, path: str, _mode: int) -> None:
        self._sim.mkdir(path)

    def rmdir(self, path: str) -> None:
        self._sim.rmdir(path)

    def rename(self, old: str, new: str) -> None:
        self._sim.rename(old, new)

    def getxattr(self, _path: str, name: str, *_: object) -> bytes:
        if name != TOPOLOGY_ATTRIBUTE:
            raise _error(errno.ENODATA)
        return spell_topology(self._sim.topology()).encode()

    def setxattr(self, _path: str, name: str, value: bytes, *_: object) -> None:
        if name not in _FAULT_ATTRIBUTES:
            raise _error(errno.EOPNOTSUPP)
        if value not in _FAULT_ATTRIBUTES[name]:
            raise _error(errno.EINVAL)
        setattr(self._sim, name.removeprefix("user."), int(value))

    def truncate(self, *_: object) -> None:
        """The shell's `>` truncates, which resctrl allows and ignores."""

    utimens = truncate

    def create(self, _path: str, _mode: int) -> NoReturn:
        raise _error(errno.EACCES)

    def unlink(self, *_: object) -> NoReturn:
        raise _error(errno.EPERM)

    link = symlink = mknod = chmod = chown = unlink
