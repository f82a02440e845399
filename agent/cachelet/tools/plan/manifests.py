"""Reading Kubernetes objects from files, folders and standard input, as kubectl's -f does."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cachelet.errors import InputError
from cachelet.policy import document
from cachelet.policy.fields import Field

MAX_FILE_BYTES = 32 * document.MIB
_SUFFIXES = (".yaml", ".yml", ".json")
_KIND = re.compile(r"[A-Za-z][A-Za-z0-9-]*")
_SPACE = re.compile(r"\s*")


class Place(NamedTuple):
    """Enough to find an object's lines later."""

    file: str
    text: str  # the file's, or one object's in a file of several JSON objects
    lines_before: int
    document: int  # counted from 0, without the empty ones
    path: str = ""  # of an item of a list


class Manifest(NamedTuple):
    kind: str
    root: Field
    origin: str  # its file, and its place in a file that has several
    place: Place


@contextmanager
def errors_from(origin: str) -> Iterator[None]:
    """Puts `origin` in front of the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def read_manifests(paths: Iterable[Path], recursive: bool, warnings: list[str]) -> list[Manifest]:
    files = {os.path.realpath(file): file for path in paths for file in _files(path, recursive, warnings)}
    found: list[Manifest] = []
    empty = bool(files)
    for file in files.values():
        name, text = document.name_of(file), document.read_file(file, MAX_FILE_BYTES)
        with errors_from(name):
            values = _documents(name, text)
        empty &= not values
        for number, (value, place) in enumerate(values, 1):
            found += _flatten_lists(Field(value), place, f"{name}, document {number}" if len(values) > 1 else name)
    if empty:  # Otherwise a failed `helm template |` would look like a plan without problems.
        raise InputError(f"{', '.join(map(document.name_of, files.values()))}: empty; expected Kubernetes objects")
    return found


def _files(path: Path, recursive: bool, warnings: list[str]) -> list[Path]:
    if str(path) == "-" or not os.path.isdir(path):
        return [path]

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    found: list[Path] = []
    for folder, below, names in os.walk(path, onerror=refuse):
        below[:] = sorted(name for name in below if not name.startswith("."))
        visible = (name for name in sorted(names) if not name.startswith("."))
        found += [Path(folder, name) for name in visible if name.lower().endswith(_SUFFIXES)]
        if below and not recursive:
            warnings.append(f"{path}: its subfolders are not read; add --recursive")
            break
    if not found:
        raise InputError(f"{path}: has no .yaml, .yml or .json file" + ("" if recursive else "; try --recursive"))
    return found


def _documents(name: str, text: str) -> list[tuple[document.Value, Place]]:
    """`jq` and `kubectl --watch` print one JSON object after another, which is not YAML."""
    decoder, pieces, start = json.JSONDecoder(), [], len(text) - len(text.lstrip())
    lines = text.count("\n", 0, start)
    try:
        while text.startswith("{", start):
            end = decoder.raw_decode(text, start)[1]
            pieces.append((text[start:end], lines))
            space = _SPACE.match(text, end)
            following = space.end() if space else end
            start, lines = following, lines + text.count("\n", start, following)
    except (ValueError, RecursionError):
        pass
    return [
        (value, Place(name, piece, before, number))
        for piece, before in (pieces if start == len(text) else [(text, 0)])
        for number, value in enumerate(document.load_all(piece))
    ]


def _flatten_lists(root: Field, place: Place, origin: str, implied_kind: str = "") -> Iterator[Manifest]:
    """The items of a PodList, as the API server sends it, have no kind of their own."""
    with errors_from(origin):
        if isinstance(root.value, str):
            raise root.expected("a Kubernetes object")
        if isinstance(root.value, list):
            kind, items = "List", root
        else:
            kind = root["kind"].text() if root["kind"] else implied_kind
            if not kind:
                raise root["kind"].error("is missing, so this is no Kubernetes object")
            if not _KIND.fullmatch(kind):
                raise root["kind"].expected("a kind, such as Pod")
            items = root["items"]
    if not isinstance(items.value, list):
        yield Manifest(kind, root, origin, place)
        return
    for number, item in enumerate(items.value, 1):
        path = ".".join(filter(None, (place.path, items.path))) + f"[{number - 1}]"
        yield from _flatten_lists(
            Field(item), place._replace(path=path), f"{origin}, item {number}", re.sub("(?i)list$", "", kind)
        )
