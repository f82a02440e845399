"""Finding a pod's threads, under cgroup v1 and v2 and the cgroupfs and systemd drivers.

What cannot be read counts as gone, except when descriptors or memory run out. Then all of this raises OSError.
"""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from cachelet.files import raise_if_shortage, read_text
from cachelet.pod import Container

# Under v1 every hierarchy has every thread, so any one will do. "" is v2, or a plain tree.
_HIERARCHIES = ("cpu", "cpu,cpuacct", "pids", "memory", "systemd", "unified", "")
_POD_FOLDER = re.compile(r"(?:^|-)pod(.+?)(?:\.slice)?$")
# containerd's is ID or cri-containerd-ID.scope, and CRI-O's crio-ID or crio-ID.scope. crio-conmon-ID is not one.
_CONTAINER_FOLDER = re.compile(r"(?:cri-containerd-|crio-|docker-)?(.+?)(?:\.scope)?", re.DOTALL)
_SEARCH_DEPTH = 5


class Cgroups:
    def __init__(self, root: Path) -> None:
        self.root = os.path.realpath(root)
        self._threads_file = lru_cache(maxsize=16)(_threads_file_on)

    def find(self, uid: str, parent: str) -> str | None:
        """A pod's folder. `parent` is a peer's text: it must be inside the tree and named after the pod."""
        unified = os.path.exists(f"{self.root}/cgroup.controllers")
        bases = [self.root] if unified else [os.path.join(self.root, name) for name in _HIERARCHIES]
        relative = _relative_path(parent)
        if relative and _is_folder_of(uid, os.path.basename(relative)):
            for base in bases:
                if os.path.isdir(folder := os.path.join(base, relative)):
                    folder = os.path.realpath(folder)
                    if folder.startswith(self.root + "/") and _is_folder_of(uid, os.path.basename(folder)):
                        return folder
        base = next((base for base in bases if os.path.isdir(base)), self.root)
        return _search(os.path.realpath(base), uid, _SEARCH_DEPTH)

    def children(self, pod_folder: str) -> dict[str, str]:
        """The folders directly below a pod's, by the runtime's id of the container or sandbox that each is for."""
        matches = map(_CONTAINER_FOLDER.fullmatch, _subfolders(pod_folder))
        return {match[1]: f"{pod_folder}/{match[0]}" for match in matches if match}

    def find_container(self, pod_folder: str, container: Container) -> str | None:
        """A container's folder. It has none before it starts, and usually none after it ends."""
        children = self.children(pod_folder)
        return next((children[each] for each in container.ids if each in children), None)

    def threads(self, folder: str) -> set[int] | None:
        """Every thread in a folder and below it; None if the folder is gone."""
        try:
            file = self._threads_file(os.stat(folder).st_dev)
        except OSError as error:
            raise_if_shortage(error)
            return None
        tids: set[int] = set()
        if file:
            for path in _walk_cgroupfs(folder):
                tids.update(map(int, read_unless_gone(f"{path}/{file}").split()))
            tids.discard(0)  # a thread outside our pid namespace. Written to resctrl, 0 would move the writer
            return tids
        for path in walk(folder):  # nobody keeps a plain tree's files up to date
            tids.update(
                t for t in _ids(f"{path}/cgroup.threads") | _ids(f"{path}/tasks") if os.path.exists(f"/proc/{t}")
            )
            for pid in _ids(f"{path}/cgroup.procs"):
                tids |= threads_of(pid)
        return tids

    def pod_threads(self, uid: str, parent: str) -> set[int]:
        folder = self.find(uid, parent)
        return (self.threads(folder) if folder else None) or set()

    def is_plain_tree(self) -> bool:
        folders = (os.path.join(self.root, name) for name in _HIERARCHIES)
        return not any(self._threads_file(os.stat(folder).st_dev) for folder in folders if os.path.isdir(folder))


def walk(folder: str) -> Iterator[str]:
    """A cgroup and those below it: containers of every kind, and whatever they nest inside themselves."""
    pending = [folder]
    while pending:
        yield (path := pending.pop())
        pending += [f"{path}/{name}" for name in _subfolders(path)]


def _walk_cgroupfs(folder: str) -> Iterator[str]:
    """As `walk`, but a leaf's dozens of files are not listed: the kernel counts a cgroup's children in its links."""
    yield folder
    pending = [f"{folder}/{name}" for name in _subfolders(folder)]
    while pending:
        yield (path := pending.pop())
        try:
            if os.stat(path).st_nlink != 2:
                pending += [f"{path}/{name}" for name in _subfolders(path)]
        except OSError as error:  # its container has exited
            raise_if_shortage(error)


def read_unless_gone(path: str) -> str:
    """A file of a cgroup or a process, which is empty once that has ended."""
    try:
        return read_text(path)
    except OSError as error:
        raise_if_shortage(error)
        return ""


def threads_of(pid: int) -> set[int]:
    try:
        return set(map(int, os.listdir(f"/proc/{pid}/task")))
    except OSError as error:
        raise_if_shortage(error)
        return set()


def pods_of(pid: int) -> list[str]:
    """The uids that a process's cgroup path names, outermost first.

    Only the folders' names count, as the path is relative to the reader's cgroup namespace.
    """
    text = read_unless_gone(f"/proc/{pid}/cgroup")
    if "pod" not in text:
        return []
    matches = map(_POD_FOLDER.search, dict.fromkeys(re.split(r"[/\n]", text)))
    return [uid for match in matches if match for uid in dict.fromkeys((match[1], match[1].replace("_", "-")))]


def _is_folder_of(uid: str, name: str) -> bool:
    match = _POD_FOLDER.search(name)
    return match is not None and match[1] in (uid, uid.replace("-", "_"))


def _relative_path(parent: str) -> str:
    parts = [part for part in parent.split("/") if part]
    if not parts or ".." in parts or "\0" in parent:
        return ""
    if len(parts) == 1 and parts[0].endswith(".slice"):  # systemd nests a-b.slice inside a.slice
        words = parts[0].removesuffix(".slice").split("-", _SEARCH_DEPTH * 2)
        parts = ["-".join(words[:end]) + ".slice" for end in range(1, len(words) + 1)]
    return "/".join(parts)


def _search(folder: str, uid: str, depth: int) -> str | None:
    names = _subfolders(folder) if depth else []
    if own := next((name for name in names if _is_folder_of(uid, name)), None):
        return f"{folder}/{own}"
    for name in names:
        leads_to_pods = depth == _SEARCH_DEPTH or "kube" in name or name in ("burstable", "besteffort")
        if leads_to_pods and not _POD_FOLDER.search(name) and (found := _search(f"{folder}/{name}", uid, depth - 1)):
            return found
    return None


def _subfolders(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError as error:  # a container's cgroup goes when it exits
        raise_if_shortage(error)
        return []


def _ids(path: str) -> set[int]:
    words = read_unless_gone(path).split()
    return {int(word) for word in words if word.isascii() and word.isdigit() and len(word) < 11} - {0}


def _threads_file_on(device: int) -> str | None:
    """The file that lists a cgroup's threads, or None if this device is no cgroup mount."""
    mounts = (line.split() for line in read_text("/proc/self/mountinfo").splitlines())
    number = f"{os.major(device)}:{os.minor(device)}"
    kind = next((words[words.index("-") + 1] for words in mounts if words[2] == number), "")
    return {"cgroup": "tasks", "cgroup2": "cgroup.threads"}.get(kind)
