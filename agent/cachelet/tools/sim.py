"""The work behind `cachelet sim`: making a simulated resctrl to mount, and capturing a real one as a profile."""

import platform
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cachelet.errors import InputError, OperationError
from cachelet.policy.document import quote
from cachelet.resctrl.hardware import NoResctrl, RenamedLines
from cachelet.resctrl.real import RealResctrl
from cachelet.sim.allocation import Allocation
from cachelet.sim.capture import capture
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.machine import Profile
from cachelet.sim.profile_file import parse_profile, render_profile


class CapturedProfile(NamedTuple):
    text: str
    guesses: Sequence[str]  # what the tree did not show, and had to be assumed


def simulate_with_options(profile: Profile, options: Sequence[str]) -> SimulatedResctrl:
    try:
        return SimulatedResctrl(profile, options)
    except OSError as error:
        raise InputError(
            f"--options: {profile.name} cannot be mounted with {quote(','.join(options))}; "
            f"it takes {', '.join(profile.supported_options())}"
        ) from error


def capture_profile(root: Path, name: str) -> CapturedProfile:
    """The text is parsed again, so that no file is written which `--profile` would refuse."""
    fs = RealResctrl(root)
    try:
        cpu_flags = set(Path("/proc/cpuinfo").read_text().split()) if fs.is_kernel_mount() else set()
        profile, guesses = capture(fs, name, cpu_flags, platform.release() if fs.is_kernel_mount() else "")
        if fs.is_kernel_mount():  # A copy of a tree is not of the node whose links these are.
            profile = replace(profile, network=_network_features(guesses))
        text = render_profile(profile)
        parse_profile(text, name)
    except RenamedLines as error:
        raise InputError(f"{root}: {error}") from error
    except NoResctrl as error:
        raise InputError(f"{root}: {error}; give --resctrl-root a resctrl mount, or a copy of one") from error
    except InputError as error:
        raise InputError(f"{root}: its files describe no possible machine: {error}") from error
    except OSError as error:
        raise OperationError(f"{error.filename or root}: {error.strerror}") from error
    return CapturedProfile(text, guesses)


def _network_features(guesses: list[str]) -> tuple[str, ...]:
    from cachelet.network.survey import survey

    try:
        found = survey()
    except OSError as error:
        guesses.append(f"the links cannot be read ({error.strerror}): taken to have no eBPF programs")
        return ()
    if not found.tcx_listed:
        guesses.append("only root can list tcx programs: taken to have none")
    return found.features


def slot_count(profile: Profile) -> int | None:
    """Returns how many control groups fit besides the default group, or None if the machine allocates nothing."""
    closids = Allocation(profile, profile.options).closids
    return closids - 1 if closids else None
