"""Runs all the checks, in the order in which their problems should be fixed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cachelet.api.doctor import Finding, Level
from cachelet.api.status import NodeStatus
from cachelet.daemon.options import DEFAULT_CGROUP_ROOT, DEFAULT_RESCTRL_ROOT
from cachelet.outcome import State
from cachelet.planner.inputs import Inputs
from cachelet.planner.plan import plan
from cachelet.policy.config import Config, parse_peer_config
from cachelet.policy.node import Policy
from cachelet.resctrl import names
from cachelet.resctrl.hardware import NoResctrl, RenamedLines, discover
from cachelet.resctrl.real import RealResctrl
from cachelet.resctrl.tree import read_tree
from cachelet.runtime.client import AgentClient, QueryFailed
from cachelet.status.store import CONFIG
from cachelet.tools.doctor import counters, kernel, network, other_tools, rounding, runtimes
from cachelet.tools.doctor.host import Host
from cachelet.tools.query import read_status

_DAEMON_TIMEOUT = 5.0


@dataclass(frozen=True)
class DoctorOptions:
    host_root: Path
    socket: Path
    nri_socket: Path
    resctrl_root: Path | None = None  # If it is None, the running agent's root is used, or else the usual one.
    cgroup_root: Path | None = None
    config: Config | None = None


def run_checks(options: DoctorOptions) -> Iterator[Finding]:
    host, status = Host(options.host_root), None
    try:
        with AgentClient(options.socket, _DAEMON_TIMEOUT) as client:
            status = read_status(client)
        about_daemon = list(_daemon(status))
    except QueryFailed as error:
        about_daemon = [
            Finding("daemon", Level.WARNING, error.problem, f"{error.remedy[0].upper()}{error.remedy[1:]}.")
        ]
    root = options.resctrl_root or Path((status and status.resctrl_root) or DEFAULT_RESCTRL_ROOT)
    fs, foreign = RealResctrl(root), []
    is_kernel_mount = fs.is_kernel_mount()
    try:
        hardware, tree = discover(fs), read_tree(fs)
    except RenamedLines as error:
        yield Finding(
            "resctrl", Level.PROBLEM, f"{root}: {error}", "Change the options wherever it is mounted at boot, too."
        )
    except (NoResctrl, OSError) as error:
        yield kernel.missing_resctrl(host, root, str(error))
    else:
        foreign = list(filter(names.is_foreign, tree))
        yield Finding("resctrl", Level.OK, f"mounted at {root}" if is_kernel_mount else f"{root} is a fake or a copy")
        yield from kernel.features(host, hardware)
        yield from rounding.check(fs, hardware, tree, host.read("/proc/sys/kernel/osrelease").strip())
        yield kernel.permissions(root, is_kernel_mount)
        yield other_tools.foreign_groups(hardware.foreign_slots(tree), hardware)
        yield from other_tools.foreign_ways(hardware, tree)
        config = _running_config(status) or options.config or Config()
        yield from other_tools.narrowed_default(Policy(config, hardware), tree)
        yield from counters.check(fs, hardware, tree)
        if options.config:
            yield from _config(plan(Inputs(Policy(options.config, hardware), (), tree)).problems)
    yield kernel.pid_namespace(is_kernel_mount)
    yield kernel.cgroups(options.cgroup_root or Path((status and status.cgroup_root) or DEFAULT_CGROUP_ROOT))
    configs = runtimes.read_configs(host)
    yield runtimes.nri(host, configs, options.nri_socket, status.sources if status else None)
    yield from runtimes.rdt_config(configs)
    if _reads_goresctrl(options.config, status):
        yield from runtimes.goresctrl_pods(configs)
    yield other_tools.koordlet(host, foreign)
    yield from network.datapath(host)
    yield from about_daemon


def _reads_goresctrl(given: Config | None, status: NodeStatus | None) -> bool:
    return any(config.goresctrl_annotations for config in (given, _running_config(status)) if config)


def _running_config(status: NodeStatus | None) -> Config | None:
    return parse_peer_config(status.planner.config) if status and status.planner.config else None


def _config(problems: tuple[str, ...]) -> Iterator[Finding]:
    for problem in problems:
        yield Finding("config", Level.WARNING, problem, "Change that key, or override it for this node under `nodes`.")
    if not problems:
        yield Finding("config", Level.OK, "this node can do all that it asks for")


def _daemon(status: NodeStatus) -> Iterator[Finding]:
    simulated = f", on a simulated {status.simulated}" if status.simulated else ""
    yield Finding("daemon", Level.OK, f"version {status.version} is running{simulated}")
    if (api := status.sources.get("api")) and not api.connected:
        remedy = "Check the agent's credentials and its route to the API server. Until then it sees no edits."
        yield Finding("daemon", Level.PROBLEM, f"it is not connected to the API server: {api.detail}", remedy)
    for problem in status.problems:
        if status.config.restored and problem in status.problems_by_part.get(CONFIG, ()):
            yield Finding("daemon", Level.PROBLEM, problem, "Mend the file. A node without that copy cannot start.")
        else:
            yield Finding("daemon", Level.WARNING, problem, "See `cachelet status`, and the agent's log.")
    reason_by_pod = {
        key: pod.reason for key, pod in status.pods.items() if pod.state in (State.DEGRADED, State.REJECTED)
    }
    if reason_by_pod:
        reasons = ", ".join(f"{count} {reason}" for reason, count in Counter(reason_by_pod.values()).most_common())
        remedy = f"Start with `cachelet explain {next(iter(reason_by_pod))}`."
        yield Finding("pods", Level.WARNING, f"some are Degraded or Rejected: {reasons}", remedy)
