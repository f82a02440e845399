"""The files under a group's `mon_data`, and what each of them means."""

import re
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple

from cachelet.resctrl import mbm_assign
from cachelet.resctrl.mb_counters import FASTEST, RATE_UNIT, has_running_totals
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
    ("MB", "mbm_total_bytes"): Quantity.BANDWIDTH,  # unless it turns out to be a running total
}

IDLE = "Unavailable"  # AMD says this of a group that has not run in a domain.


class Channel(NamedTuple):
    quantity: Quantity
    domain: int


Files = Mapping[Channel, str]
"""Paths below a group's folder. Every group has the same ones."""

Values = dict[Channel, int]
"""A channel that could not be read is left out."""


class Sample(NamedTuple):
    values: Values
    missing: frozenset[Channel]  # These could not be read, and not because the group is idle there.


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
    at_memory = {channel: file for channel, file in files.items() if channel.quantity is Quantity.BANDWIDTH}
    if at_memory and has_running_totals(fs):  # L3 may count the same bytes, under ids that mean something else.
        files = {c: file for c, file in files.items() if c.quantity not in (Quantity.TRAFFIC, Quantity.BANDWIDTH)}
        files |= {Channel(Quantity.TRAFFIC, channel.domain): file for channel, file in at_memory.items()}
    return dict(sorted(files.items()))


def read_values(fs: Resctrl, files: Files, control: str, monitor: str = "") -> Values:
    return read_sample(fs, files, control, monitor).values


def read_sample(fs: Resctrl, files: Files, control: str, monitor: str = "") -> Sample:
    """A counter may say `Unavailable`, `Unassigned` or `Error`, and its group may go at any moment."""
    values, prefix = {}, f"{folder}/" if (folder := path_of(control, monitor)) else ""
    idle = set()
    for channel, file in files.items():
        try:
            text = fs.read(prefix + file).strip()
        except OSError:
            continue
        if text == IDLE:
            idle.add(channel)
        elif text.isascii() and text.isdigit() and len(text) <= 20:
            if channel.quantity is not Quantity.BANDWIDTH:
                values[channel] = int(text)
            elif int(text) * RATE_UNIT <= FASTEST:
                values[channel] = int(text) * RATE_UNIT
    return Sample(values, frozenset(files.keys() - values.keys() - idle))


def unassigned(fs: Resctrl, files: Files, control: str, monitors: Iterable[str] = ()) -> set[Channel]:
    """The channels for which a control group or one of `monitors` has no assignable counter.

    A control group's value does not show that, as long as any group in it has one.
    """
    lacking = set()
    for resource in {match[1] for file in files.values() if (match := _FOLDER.search(file))}:
        for monitor in ("", *monitors):
            try:
                assignments = mbm_assign.read_assignments(fs, control, monitor, resource)
            except OSError:
                return set(files)
            if not (assignments or monitor):  # This node counts every group.
                break
            for (event, domain), assigned in assignments.items():
                if not assigned:
                    lacking.add(f"mon_data/mon_{resource}_{domain:02}/{event}")
    return {channel for channel, file in files.items() if file in lacking}


def is_traffic(rise: int, seconds: float) -> bool:
    """Whether a counter can have changed by this much without having been reset, swapped or wrapped."""
    return 0 <= rise <= FASTEST * max(seconds, 1)
