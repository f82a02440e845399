"""The records of debug pods. They lie beside the agent's socket, so that the pods can be stopped without an agent."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from cachelet.api.debug import DebugPodRecord, RecordedPod
from cachelet.api.document import from_json, to_json
from cachelet.errors import OperationError
from cachelet.files import replace_text
from cachelet.pod import Pod
from cachelet.tools.debug import process


@dataclass(frozen=True)
class DebugPod:
    pod: Pod
    cgroup: Path  # the folder of its one container
    pid: int

    @property
    def running(self) -> bool:
        return process.is_running(self.pid, self.cgroup)


def read_all(socket: Path) -> dict[str, DebugPod]:
    """Returns the pods by NAMESPACE/NAME, in that order."""
    found = [_read(path) for path in _folder(socket).glob("*.json")]
    return {each.pod.key: each for each in sorted(found, key=lambda each: each.pod.key)}


def save(socket: Path, started: DebugPod) -> None:
    pod = msgspec.convert(started.pod, RecordedPod, from_attributes=True)
    _folder(socket).mkdir(mode=0o700, exist_ok=True)
    replace_text(_path(socket, started), json.dumps(to_json(DebugPodRecord(pod, str(started.cgroup), started.pid))))


def discard(socket: Path, started: DebugPod) -> None:
    """Ends a pod's process and removes its files. The agent is not told."""
    process.end(started.pid, started.cgroup)
    (started.cgroup / "cgroup.procs").unlink(missing_ok=True)
    _path(socket, started).unlink(missing_ok=True)
    for folder in (started.cgroup, started.cgroup.parent, _folder(socket)):
        with suppress(OSError):
            folder.rmdir()


def _folder(socket: Path) -> Path:
    return Path(f"{socket}.pods")


def _path(socket: Path, started: DebugPod) -> Path:
    return _folder(socket) / f"{started.pod.uid}.json"


def _read(path: Path) -> DebugPod:
    try:
        record = from_json(DebugPodRecord, json.loads(path.read_bytes()))
    except (ValueError, msgspec.ValidationError) as error:
        raise OperationError(f"{path} is not the record of a debug pod; remove it") from error
    return DebugPod(Pod(**msgspec.structs.asdict(record.pod)), Path(record.cgroup), record.pid)
