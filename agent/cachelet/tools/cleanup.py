"""Taking all that is ours off a node on which no agent runs."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import psutil

from cachelet.control.default_group import DefaultGroupBackup
from cachelet.control.view import LOCKED
from cachelet.errors import OperationError
from cachelet.resctrl import names, schemata
from cachelet.resctrl.hardware import discover
from cachelet.resctrl.port import DEFAULT_ROOT, Resctrl
from cachelet.resctrl.tree import DEFAULT, path_of, read_tree
from cachelet.runtime import registration
from cachelet.runtime.instance import claim
from cachelet.tools.debug.pods import discard, read_records

_LOCK_TIMEOUT = 3.0


class Chore(NamedTuple):
    verb: str  # remove, restore or stop
    kind: str
    name: str
    do: Callable[[], object]


@contextmanager
def without_daemon(socket: Path, root: Path) -> Iterator[None]:
    """Holds the daemon's lock, so that none starts meanwhile. Where none has ever run, no lock is made."""
    advice = "and would put everything back; stop it first"
    with ExitStack() as stack:
        if os.path.exists(lock := f"{socket}.lock"):
            if not os.access(lock, os.W_OK):
                raise OperationError(f"cannot tell whether the daemon runs, as {lock} is not ours; try sudo")
            try:
                stack.enter_context(claim(socket))
            except OperationError:
                raise OperationError(f"the daemon is running on {socket}, {advice}") from None
        if pid := _daemon_on(root):
            raise OperationError(f"a daemon (pid {pid}) manages {root}, {advice}, and give its --socket")
        yield


def _daemon_on(root: Path) -> int | None:
    """One with another socket holds another lock."""
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        at = next((i for i, word in enumerate(words[:4]) if os.path.basename(word) == "cachelet"), None)
        if at is None or words[at + 1 : at + 2] != ["run"]:
            continue
        split = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
        given = dict(pairwise(split))
        its_root = given.get("--resctrl-root", str(DEFAULT_ROOT))
        seen_from = f"/proc/{process.pid}/{'root' if its_root.startswith('/') else 'cwd'}"
        with suppress(OSError):
            if not given.get("--simulate") and os.path.samefile(f"{seen_from}/{its_root}", root):
                return int(process.pid)
    return None


@contextmanager
def locked(fs: Resctrl) -> Iterator[None]:
    deadline = time.monotonic() + _LOCK_TIMEOUT
    with ExitStack() as stack:
        while True:
            with suppress(BlockingIOError):
                stack.enter_context(fs.lock())
                break
            if time.monotonic() > deadline:
                raise OperationError(LOCKED)
            time.sleep(0.02)
        yield


def resctrl_chores(fs: Resctrl, socket: Path) -> Iterator[Chore]:
    """The groups go first: the default group must not get ways back that are still exclusive."""
    tree = read_tree(fs)
    hardware = discover(fs, [group.schemata for group in tree.values()])
    for name, group in tree.items():
        if names.is_ours(name):
            yield Chore("remove", "group", name, partial(fs.rmdir, name))
            continue
        for monitor in sorted(filter(names.is_ours, group.monitors)):
            yield Chore("remove", "group", path := path_of(name, monitor), partial(fs.rmdir, path))
    original = DefaultGroupBackup(socket)
    if not original.path or not original.path.exists():
        return
    if not original.lines:
        yield Chore("restore", "defaultGroup", "its schemata", partial(_unusable, original.path))
    elif changes := schemata.difference(tree[DEFAULT].schemata, original.usable_on(hardware)):

        def restore() -> None:
            fs.write("schemata", schemata.render(changes))
            original.save({}, hardware)

        yield Chore("restore", "defaultGroup", schemata.summarize(changes), restore)
    else:
        yield Chore("remove", "file", str(original.path), original.path.unlink)


def _unusable(path: Path) -> None:
    raise OperationError(f"{path} is unusable; set the default group's schemata by hand, and remove that file")


def other_chores(socket: Path, proxy_folder: Path) -> Iterator[Chore]:
    for key, pod in read_records(socket).items():
        yield Chore("stop", "debugPod", key, partial(discard, socket, pod))
    file = proxy_folder / registration.FILE_NAME
    with suppress(OSError, ValueError, LookupError, TypeError):
        if json.loads(file.read_bytes())["remote-endpoint"] == str(socket.absolute()):  # else it is another daemon's
            yield Chore("remove", "file", str(file), partial(registration.unregister, proxy_folder))
