"""The files under a group's `mon_data`, and what each of them means."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.tree import path_of

# Only the top level: with sub-NUMA clustering, `mon_sub_L3_*` below it are parts of the same bytes.
_FOLDER = re.compile(r"mon_(L3|MB)_([0-9]+)")


class Quantity(StrEnum):
    OCCUPANCY = "occupancy"  # bytes of L3, now
    TRAFFIC = "traffic"  # bytes so far
    LOCAL_TRAFFIC = "local traffic"
    BANDWIDTH = "bandwidth"  # bytes a second, now


CUMULATIVE = frozenset({Quantity.TRAFFIC, Quantity.LOCAL_TRAFFIC})

_QUANTITIES = {
    ("L3", "llc_occupancy"): Quantity.OCCUPANCY,
    ("L3", "mbm_total_bytes"): Quantity.TRAFFIC,
    ("L3", "mbm_local_bytes"): Quantity.LOCAL_TRAFFIC,
    ("MB", "mbm_total_bytes"): Quantity.BANDWIDTH,  # despite its name, openEuler's MPAM shows MB/s here
}

# Far beyond any memory controller. A counter that seems to rise faster has been swapped or has wrapped.
_FASTEST = 4e12


class Channel(NamedTuple):
    quantity: Quantity
    domain: int


Files = Mapping[Channel, str]
"""Paths below a group's folder. Every group has the same ones."""

Values = dict[Channel, int]
"""A channel that could not be read is left out."""


def find_files(fs: Resctrl) -> Files:
    """Empty without monitoring. Domains come and go with their CPUs, so this does not hold for long."""
    files = {}
    try:
        for folder in fs.folders("mon_data"):
            if match := _FOLDER.fullmatch(folder):
                for name in fs.listdir(f"mon_data/{folder}"):
                    if quantity := _QUANTITIES.get((match[1], name)):
                        files[Channel(quantity, int(match[2]))] = f"mon_data/{folder}/{name}"
    except OSError:
        return {}
    return dict(sorted(files.items()))


def read_values(fs: Resctrl, files: Files, control: str, monitor: str = "") -> Values:
    """A counter may say `Unavailable`, `Unassigned` or `Error`, and its group may go at any moment."""
    values, prefix = {}, f"{folder}/" if (folder := path_of(control, monitor)) else ""
    for channel, file in files.items():
        try:
            text = fs.read(prefix + file).strip()
        except OSError:
            continue
        if text.isascii() and text.isdigit() and len(text) <= 20:
            values[channel] = int(text) * (1_000_000 if channel.quantity is Quantity.BANDWIDTH else 1)
    return values


def is_traffic(rise: int, seconds: float) -> bool:
    """Whether a counter can have changed by this much without having been reset."""
    return 0 <= rise <= _FASTEST * max(seconds, 1)
