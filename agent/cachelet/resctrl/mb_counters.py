"""What `mon_MB_*/mbm_total_bytes` holds: a rate in MB/s on openEuler, and a running total of bytes on other kernels."""

from contextlib import suppress

from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.tree import group_names, path_of

FASTEST = 4e12  # bytes a second, which is far beyond any memory controller
RATE_UNIT = 1_000_000


def has_running_totals(fs: Resctrl) -> bool:
    """Only a total can be assigned a counter, and a total passes the highest possible rate with its first 4 MB.

    A control group's value includes its monitoring groups', so those need not be read.
    """
    with suppress(OSError):
        folders = [name for name in fs.folders("mon_data") if name.startswith("mon_MB_")]
        if folders and "mbm_MB_assignments" in fs.listdir(""):
            return True
        paths = (
            path_of(group, file=f"mon_data/{folder}/mbm_total_bytes")
            for group in (group_names(fs) if folders else ())
            for folder in folders
        )
        return any(_exceeds_any_rate(fs, path) for path in paths)
    return False


def _exceeds_any_rate(fs: Resctrl, path: str) -> bool:
    try:
        return int(fs.read(path)) * RATE_UNIT > FASTEST
    except (OSError, ValueError):
        return False
