"""One run, from the refusals to the report."""

from pathlib import Path

from cachelet.api.verify import VerifyReport
from cachelet.errors import InputError, OperationError
from cachelet.resctrl.hardware import NoResctrl, discover
from cachelet.resctrl.mount import explain_absence
from cachelet.resctrl.port import DEFAULT_ROOT
from cachelet.resctrl.real import RealResctrl
from cachelet.resctrl.sysfs import read_cpus
from cachelet.tools.verify import verdict, workers
from cachelet.tools.verify.scratch import scratch_group
from cachelet.tools.verify.trials import Progress, Trials
from cachelet.tools.verify.workloads import find_workloads

_MAX_NAMES = 3


def verify_node(root: Path, socket: Path, seconds: float, force: bool, progress: Progress) -> VerifyReport:
    fs = RealResctrl(root)
    try:
        hardware = discover(fs)
    except NoResctrl as error:
        kind = OperationError if str(root).endswith(str(DEFAULT_ROOT)) else InputError
        raise kind(explain_absence(root, str(error))) from error
    if not hardware.slots:
        raise OperationError("this node can only monitor, and has no limit to verify; see `cachelet doctor`")
    if not force and (found := find_workloads(fs, socket)):
        more = f" and {len(found) - _MAX_NAMES} more" if len(found) > _MAX_NAMES else ""
        raise OperationError(
            f"this node runs workloads ({', '.join(found[:_MAX_NAMES])}{more}), which the load would slow; "
            "drain it, or give --force"
        )
    if not (cpus := read_cpus()):
        raise OperationError("/sys/devices/system/cpu does not say which socket each CPU is in")
    with scratch_group(fs), workers.started(cpus) as pool:
        trials = Trials(fs, cpus, pool, progress)
        # Bandwidth comes last, so that the others run before any limit on it was set.
        capacity = trials.capacity(seconds * 0.1)
        cache = trials.cache(seconds * 0.2)
        bandwidth = trials.bandwidth(seconds * 0.7)
    counters = verdict.judge_counters(bandwidth)
    return VerifyReport(
        verdict.judge_bandwidth(bandwidth),
        counters,
        verdict.judge_cache(cache, {cpu.socket for cpu in cpus}),
        verdict.judge_capacity(capacity, counters.agree),
        simulated=not fs.is_kernel_mount(),
    )
