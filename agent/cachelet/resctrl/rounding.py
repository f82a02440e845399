"""What the kernel's rounding does to a bandwidth: how to lift a limit safely, and what a value may read back as.

The kernel rounds a value up to `bandwidth_gran`, also beyond the maximum, where it can overflow to almost nothing:

- Under mba_MBps, Linux before October 2024 turns 4294967295 into 4.
- On MPAM with four bandwidth bits, Linux 7.2 turns 100 into 105, and that into 6.
"""

from cachelet.resctrl import masks, schemata
from cachelet.resctrl.hardware import Bandwidth, Unit, read_optional
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.schemata import BANDWIDTH, UNLIMITED_MIBPS, Schemata, normal_bandwidth

_COARSE_MPAM_STEPS = (4, 7, 13)  # Five, four and three bandwidth bits give these.


def write_schemata(fs: Resctrl, path: str, lines: Schemata) -> None:
    """Every write to a `schemata` file goes through this, so that no limit stays no limit."""
    line = lines.get(BANDWIDTH, {})
    lifted = [domain for domain, value in line.items() if normal_bandwidth(value) == UNLIMITED_MIBPS]
    step = _step(fs) if line else 1
    if step in _COARSE_MPAM_STEPS and "mba_MBps" not in fs.mount_options():
        # The nearest step is the one that reads back as the value. That holds for 100, and for a value that was read.
        line = {domain: min(100, max(1, (value + (step - 1) // 2) // step) * step) for domain, value in line.items()}
    # This is no limit in practice, and is rounded up without an overflow. So it safely shows if the kernel rounds.
    probe = UNLIMITED_MIBPS - UNLIMITED_MIBPS % step - 1
    fs.write(path, schemata.render({**lines, BANDWIDTH: {**line, **dict.fromkeys(lifted, probe)}}))
    if lifted and str(probe) in fs.read(path):
        fs.write(path, schemata.render({BANDWIDTH: dict.fromkeys(lifted, UNLIMITED_MIBPS)}))


def _step(fs: Resctrl) -> int:
    text = read_optional(fs, "info/MB/bandwidth_gran").strip()
    return max(1, int(text)) if text.isdecimal() else 10


def as_written(found: Schemata, written: Schemata, bandwidth: Bandwidth | None) -> Schemata:
    """The found lines, with the written value in place of each bandwidth that differs from it only by rounding."""
    if bandwidth is None or BANDWIDTH not in found:
        return found
    wanted = written.get(BANDWIDTH, {})
    line = {
        domain: wanted[domain] if domain in wanted and _may_read_back(wanted[domain], value, bandwidth) else value
        for domain, value in found[BANDWIDTH].items()
    }
    return {**found, BANDWIDTH: line}


def _may_read_back(written: int, found: int, bandwidth: Bandwidth) -> bool:
    if bandwidth.unit is Unit.MIBPS:
        return found == normal_bandwidth(masks.ceil_div(written, bandwidth.kernel_step) * bandwidth.kernel_step)
    # MPAM keeps the nearest binary fraction, and its step is the distance between two of those, rounded up.
    return written < bandwidth.maximum and abs(found - written) <= bandwidth.step // 2
