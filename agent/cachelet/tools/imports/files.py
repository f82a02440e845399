"""Importing a file that a user names."""

from collections.abc import Callable
from pathlib import Path

from cachelet.errors import InputError
from cachelet.policy.document import name_of, read_file
from cachelet.resctrl.hardware import Hardware, NoResctrl
from cachelet.resctrl.real import RealResctrl
from cachelet.sim.spec import simulate
from cachelet.tools.imports import goresctrl, koordinator
from cachelet.tools.imports.result import Imported


def import_koordinator(file: Path) -> Imported:
    return _import(file, koordinator.convert)


def import_goresctrl(file: Path, profile: str | None, resctrl_root: Path | None) -> Imported:
    hardware = _hardware(profile, resctrl_root)
    return _import(file, lambda text: goresctrl.convert(text, hardware))


def _hardware(profile: str | None, root: Path | None) -> Hardware | None:
    if root is None:
        return None if profile is None else goresctrl.read_hardware(simulate(profile))
    try:
        return goresctrl.read_hardware(RealResctrl(root))
    except NoResctrl as error:
        raise InputError(f"--resctrl-root {root}: {error}") from None


def _import(file: Path, convert: Callable[[str], Imported]) -> Imported:
    """Puts the file's name in front of each error and note."""
    text = read_file(file)
    try:
        imported = convert(text)
    except InputError as error:
        raise InputError(f"{name_of(file)}: {error}") from None
    return Imported(imported.text, tuple(f"{name_of(file)}: {note}" for note in imported.notes))
