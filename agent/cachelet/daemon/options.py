"""How the agent is to run: the flags of `cachelet run`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from socket import gethostname

from cachelet.resctrl.port import DEFAULT_ROOT

DEFAULT_RESCTRL_ROOT = DEFAULT_ROOT
DEFAULT_SOCKET = Path("/run/cachelet/cachelet.sock")
PERSISTENT_FOLDER = Path("/var/lib/cachelet")
DEFAULT_NRI_SOCKET = Path("/var/run/nri/nri.sock")
DEFAULT_CGROUP_ROOT = Path("/sys/fs/cgroup")
DEFAULT_SWEEP_INTERVAL = 300.0


def persistent_twin(socket: Path) -> Path:
    """The path beside which the last accepted config is kept.

    The usual socket is in /run, which a reboot empties. So the chart and the systemd unit provide a folder that lasts.
    """
    return PERSISTENT_FOLDER / socket.name if socket == DEFAULT_SOCKET and os.path.isdir(PERSISTENT_FOLDER) else socket


@dataclass(frozen=True)
class Options:
    config: Path | None = None
    resctrl_root: Path = DEFAULT_RESCTRL_ROOT
    simulate: str = ""  # PROFILE or PROFILE:OPTIONS
    cgroup_root: Path = DEFAULT_CGROUP_ROOT
    socket: Path = DEFAULT_SOCKET
    nri_socket: Path | None = DEFAULT_NRI_SOCKET
    cri_socket: Path | None = None
    proxy_registration: Path | None = None
    node_labels: Mapping[str, str] = field(default_factory=dict)
    sweep_interval: float = DEFAULT_SWEEP_INTERVAL
    exec_events: str = "auto"
    kubeconfig: Path | None = None
    node_name: str = ""
    metrics_address: tuple[str, int] | None = None
    viewer_namespace: str = ""

    @property
    def kubernetes(self) -> bool:
        """Whether the API server is one of the sources."""
        return bool(self.kubeconfig or (self.node_name and os.environ.get("KUBERNETES_SERVICE_HOST")))

    @property
    def kubernetes_node(self) -> str:
        return self.node_name or gethostname().lower()
