"""Importing a file that a user names."""

from collections.abc import Callable
from pathlib import Path

from cachelet.errors import InputError
from cachelet.policy.document import name_of, read_file
from cachelet.tools.imports.result import Imported


def import_file(file: Path, convert: Callable[[str], Imported]) -> Imported:
    """Puts the file's name in front of each error and note."""
    text = read_file(file)
    try:
        imported = convert(text)
    except InputError as error:
        raise InputError(f"{name_of(file)}: {error}") from None
    return Imported(imported.text, tuple(f"{name_of(file)}: {note}" for note in imported.notes))
