"""Arm's MPAM, where a monitoring group is a PMG within its control group's PARTID.

`num_rmids` is the product of the two numbers there. A rename keeps the PMG, which another group under the new parent
may have already, and the two then share their counts.
"""

from cachelet.resctrl.hardware import Hardware, Unit


def is_mpam(hardware: Hardware) -> bool:
    """No file names the architecture. Only MPAM's driver marks every way as shared with devices."""
    is_amd = hardware.bandwidth and hardware.bandwidth.unit is Unit.EIGHTHS
    return not is_amd and any(cache.sparse and cache.shareable == cache.full for cache in hardware.caches)


def monitors_per_group(hardware: Hardware) -> int | None:
    """How many monitoring groups fit in a control group, which takes one PMG itself. None if RMIDs are one pool."""
    if not hardware.rmids or not is_mpam(hardware):
        return None
    return max(0, hardware.rmids // (hardware.slots + 1) - 1)
