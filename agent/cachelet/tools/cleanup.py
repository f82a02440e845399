"""Removing everything that cachelet made from a node on which no agent runs."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import psutil

from cachelet.api.cleanup import CleanupAction, TargetKind, Verb
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.control.rmids import THRESHOLD, threshold_file
from cachelet.daemon.options import persistent_twin
from cachelet.errors import InputError, OperationError
from cachelet.network.cleanup import remove_shaping
from cachelet.policy.config import Config
from cachelet.policy.node import Policy
from cachelet.reload.last_config import last_config_file
from cachelet.resctrl import names, schemata
from cachelet.resctrl.hardware import NoResctrl, discover
from cachelet.resctrl.port import DEFAULT_ROOT, Resctrl
from cachelet.resctrl.real import RealResctrl
from cachelet.resctrl.rounding import write_schemata
from cachelet.resctrl.schemata import Schemata
from cachelet.resctrl.tree import DEFAULT, path_of, read_tree
from cachelet.runtime import registration
from cachelet.runtime.instance import claim
from cachelet.tools.debug import records
from cachelet.tools.lock import resctrl_lock
from cachelet.tools.verify import scratch

_LOCK_TIMEOUT = 3.0


class _Step(NamedTuple):
    verb: Verb
    kind: TargetKind
    name: str
    run: Callable[[], object]


def clean_up(
    resctrl_root: Path, socket: Path, proxy_folder: Path, *, dry_run: bool, keep_network: bool
) -> Iterator[CleanupAction]:
    """Yields each action once it has been tried. A failed action does not stop the others."""
    fs = RealResctrl(resctrl_root)
    if (resctrl_root / scratch.GROUP).is_dir():  # An agent never removes this group, so it need not be stopped first.
        yield _attempt(_Step("remove", "group", scratch.GROUP, partial(scratch.remove_leftover, fs)), dry_run)
    with _without_daemon(socket, resctrl_root), ExitStack() as stack:
        if _has_resctrl(fs, resctrl_root):
            if not dry_run:
                stack.enter_context(resctrl_lock(fs, _LOCK_TIMEOUT))
            yield from (_attempt(step, dry_run) for step in _resctrl_steps(fs, socket, dry_run))
        yield from (_attempt(step, dry_run) for step in _socket_steps(socket, proxy_folder))
        if not keep_network:
            yield from _remove_network_limits(dry_run)


def _attempt(step: _Step, dry_run: bool) -> CleanupAction:
    problem = ""
    try:
        if not dry_run:
            step.run()
    except (OSError, OperationError) as error:
        problem = str(getattr(error, "strerror", "") or error)
        if isinstance(error, PermissionError):
            problem += "; try sudo"
    return CleanupAction(step.verb, step.kind, step.name, problem)


@contextmanager
def _without_daemon(socket: Path, root: Path) -> Iterator[None]:
    """Holds the agent's lock file, so that none starts meanwhile. If no agent has ever run, no file is made."""
    advice = "and would put everything back; stop it first"
    with ExitStack() as stack:
        if os.path.exists(lock := f"{socket}.lock"):
            if not os.access(lock, os.W_OK):
                raise OperationError(f"cannot tell whether the agent runs, as {lock} is not ours; try sudo")
            try:
                stack.enter_context(claim(socket))
            except OperationError:
                raise OperationError(f"the agent is running on {socket}, {advice}") from None
        if pid := _pid_of_daemon_on(root):
            raise OperationError(f"an agent (pid {pid}) manages {root}, {advice}, and give its --socket")
        yield


def _pid_of_daemon_on(root: Path) -> int | None:
    """An agent with another socket holds another lock file, so it can only be found by its command line."""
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


def _has_resctrl(fs: Resctrl, root: Path) -> bool:
    """A node may have no resctrl at the usual path. Any other path without resctrl is probably mistyped."""
    try:
        discover(fs)
    except NoResctrl as error:
        if not str(root).endswith(str(DEFAULT_ROOT)):
            raise InputError(f"{root}: {error}; check --resctrl-root") from error
        return False
    return True


def _resctrl_steps(fs: Resctrl, socket: Path, dry_run: bool) -> Iterator[_Step]:
    """The groups are removed first, because the default group must not get back ways that are still exclusive."""
    tree = read_tree(fs)
    hardware = discover(fs, [group.schemata for group in tree.values()])
    backup = DefaultGroupBackup(socket)
    original = backup.recovered(tree, Policy(Config(), hardware))
    if original and not dry_run:  # Once the groups are gone, a second run could not work it out again.
        backup.save(original, hardware)
    for name, group in tree.items():
        if names.is_ours(name):
            yield _Step("remove", "group", name, partial(fs.rmdir, name))
            continue
        for monitor in sorted(filter(names.is_ours, group.monitors)):
            yield _Step("remove", "group", path := path_of(name, monitor), partial(fs.rmdir, path))
    saved_in = backup.file.path
    assert saved_in
    if original or backup.lines or not os.path.exists(saved_in):
        yield from _default_group_steps(fs, saved_in, original, tree[DEFAULT].schemata)
    else:
        yield _Step("restore", "defaultGroup", "its schemata", partial(_report_unusable, saved_in))
    yield from _threshold_steps(fs, socket)


def _default_group_steps(fs: Resctrl, path: Path, original: Schemata, current: Schemata) -> Iterator[_Step]:
    if changes := schemata.difference(current, original):
        restore = partial(_restore, partial(write_schemata, fs, "schemata", changes), path)
        yield _Step("restore", "defaultGroup", schemata.summarize(changes), restore)
    elif os.path.exists(path):
        yield _Step("remove", "file", str(path), path.unlink)


def _threshold_steps(fs: Resctrl, socket: Path) -> Iterator[_Step]:
    file = threshold_file(socket)
    if file.path and file.value:
        usual = str(file.value.bytes)
        restore = partial(_restore, partial(fs.write, THRESHOLD, f"{usual}\n"), file.path)
        yield _Step("restore", "threshold", usual, restore)
    elif file.path and os.path.exists(file.path):
        yield _Step("remove", "file", str(file.path), file.path.unlink)


def _restore(write: Callable[[], None], saved_in: Path) -> None:
    write()
    try:
        if os.path.exists(saved_in):
            saved_in.unlink()
    except OSError as error:
        raise OperationError(f"it is restored, but {saved_in} cannot be removed: {error.strerror}") from error


def _report_unusable(path: Path) -> None:
    raise OperationError(f"{path} is unusable; set the default group's schemata by hand, and remove that file")


def _socket_steps(socket: Path, proxy_folder: Path) -> Iterator[_Step]:
    """This socket's debug pods, last config and registration with the runtime proxy. Another agent's stay."""
    for key, pod in records.read_all(socket).items():
        yield _Step("stop", "debugPod", key, partial(records.discard, socket, pod))
    for beside in dict.fromkeys((socket.absolute(), persistent_twin(socket.absolute()))):
        if (copy := last_config_file(beside).path) and os.path.exists(copy):
            yield _Step("remove", "file", str(copy), copy.unlink)
    file = proxy_folder / registration.FILE_NAME
    with suppress(OSError, ValueError, LookupError, TypeError):
        if json.loads(file.read_bytes())["remote-endpoint"] == str(socket.absolute()):
            yield _Step("remove", "file", str(file), partial(registration.unregister, proxy_folder))


def _remove_network_limits(dry_run: bool) -> Iterator[CleanupAction]:
    try:
        for link in remove_shaping(dry_run):
            yield CleanupAction("remove", "networkLimits", link)
    except OperationError as error:
        yield CleanupAction("remove", "networkLimits", "this node", str(error))
