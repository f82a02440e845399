"""The system calls of the recorder. Like all of it, this needs only the standard library."""

import ctypes
import errno
import json
import os
import sys

ROOT = "/sys/fs/resctrl"
libc = ctypes.CDLL(None, use_errno=True)


def require_guest():
    if not os.path.exists("/proc/fake_rdt"):
        sys.exit("this remounts resctrl: start it through hack/vm/run")


def check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def mount(options="default", at=ROOT):
    check(libc.mount(b"resctrl", at.encode(), b"resctrl", 0, options.replace("default", "").encode()))


def umount():
    check(libc.umount(ROOT.encode()))


def get(path):
    with open(os.path.join(ROOT, path), "rb", buffering=0) as file:
        return file.readall().decode()


def put(path, data):
    """Exactly one write(2)."""
    fd = os.open(os.path.join(ROOT, path), os.O_WRONLY)
    try:
        return os.write(fd, data.encode())
    finally:
        os.close(fd)


def attempt(call, *args):
    """The result and None, or None and the errno's name."""
    try:
        return call(*args), None
    except OSError as error:
        return None, errno.errorcode[error.errno]


def dump(path, value):
    with open(path, "w") as file:
        print(json.dumps(value, indent=1), file=file)
