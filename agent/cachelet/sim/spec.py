"""Makes a simulator from a flag's value, such as `spr`, `spr:cdp,cdpl2`, or a profile file."""

import os

from cachelet.errors import InputError
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.profiles import load_profile
from cachelet.sim.threads import Threads


def simulate(spec: str, threads: Threads | None = None) -> SimulatedResctrl:
    name, options = spec.rsplit(":", 1) if ":" in spec and not os.path.exists(spec) else (spec, "")
    profile = load_profile(name)
    try:
        return SimulatedResctrl(profile, [options], threads=threads)
    except OSError:
        supported = ", ".join(profile.supported_options()) or "none"
        raise InputError(f"{name} cannot be mounted with {options!r}; its options are: {supported}") from None
