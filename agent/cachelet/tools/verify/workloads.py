"""Finding the workloads that a run would disturb."""

from pathlib import Path

import psutil

from cachelet.control.cgroups import pods_of
from cachelet.errors import OperationError
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.tree import group_names, read_tasks
from cachelet.runtime.client import AgentClient
from cachelet.tools.query import read_status
from cachelet.tools.verify.scratch import GROUP

# Even a drained node runs pods of these namespaces.
_SYSTEM_NAMESPACES = ("kube-system", "cachelet-system")
_AGENT_TIMEOUT = 5.0


def find_workloads(fs: Resctrl, socket: Path) -> list[str]:
    """Only an agent knows the pods' names. Without one every pod counts, and so does a group with threads."""
    try:
        with AgentClient(socket, _AGENT_TIMEOUT) as client:
            names = {pod.uid: name for name, pod in read_status(client).pods.items()}
        groups = []
    except OperationError:
        names = {}
        groups = [f"the group {name}" for name in group_names(fs) if name not in ("", GROUP) and read_tasks(fs, name)]
    running = {uid.replace("_", "-") for pid in psutil.pids() for uid in pods_of(pid)}
    uids = (running | names.keys()) - set(pods_of(psutil.Process().pid))
    pods = sorted(names.get(uid, f"the pod {uid}") for uid in uids)
    return [pod for pod in pods if pod.partition("/")[0] not in _SYSTEM_NAMESPACES] + groups
