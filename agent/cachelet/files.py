"""Reading the kernel's small files quickly, replacing our own safely, and telling why either failed."""

import errno
import os
from contextlib import suppress
from pathlib import Path


def read_text(path: str) -> str:
    """A third of the cost of `open().read()`, which counts when it is done for every thread of a node."""
    fd = os.open(path, os.O_RDONLY | os.O_CLOEXEC)
    try:
        chunks = []
        while chunk := os.read(fd, 65536):
            chunks.append(chunk)
        return b"".join(chunks).decode(errors="surrogateescape")
    finally:
        os.close(fd)


def replace_text(path: Path, text: str) -> None:
    """A reader, and a crash, find the old file or the new one."""
    draft = path.with_name(f".{path.name}.new")
    try:
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        raise


def is_shortage(error: BaseException) -> bool:
    """Whether we ran out of descriptors or memory. That says nothing about the file, least of all that it is gone."""
    return isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def raise_if_shortage(error: OSError) -> None:
    """For code that takes a file that it cannot read for one that is gone."""
    if is_shortage(error):
        raise error


def describe(error: OSError) -> str:
    """The error's text, and which limit to raise. inotify reports its own limit as EMFILE too."""
    hint = {
        errno.EMFILE: " (raise the agent's limit on open files, or fs.inotify.max_user_instances)",
        errno.ENFILE: " (raise fs.file-max)",
    }.get(error.errno or 0, "")
    return f"{error.strerror or error}{hint}"
