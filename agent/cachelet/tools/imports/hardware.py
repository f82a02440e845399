"""The hardware for which a goresctrl file is imported."""

from pathlib import Path

from cachelet.errors import InputError
from cachelet.resctrl.hardware import Hardware, NoResctrl
from cachelet.resctrl.real import RealResctrl
from cachelet.sim.spec import simulate
from cachelet.tools.imports.goresctrl import read_hardware


def load_hardware(profile: str | None, root: Path | None) -> Hardware | None:
    if root is None:
        return None if profile is None else read_hardware(simulate(profile))
    try:
        return read_hardware(RealResctrl(root))
    except NoResctrl as error:
        raise InputError(f"--resctrl-root {root}: {error}") from None
