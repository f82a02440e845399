"""Reading Kubernetes objects from files, folders and standard input, as kubectl's -f does."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cachelet.errors import InputError
from cachelet.policy import config, document
from cachelet.policy.fields import Field
from cachelet.tools.plan import keys
from cachelet.tools.plan.folders import NOT_RENDERED, how_to_render, list_folder
from cachelet.tools.plan.templates import KINDS
from cachelet.tools.plan.warning import INVALID, InputWarning, invalid, passing_over

MAX_FILE_BYTES = 32 * document.MIB
_KIND = re.compile(r"[A-Za-z][A-Za-z0-9-]*")
_MAX_NAMED = 5
_SPACE = re.compile(r"\s*")
_HAS_KIND, _HAS_METADATA = (re.compile(rf"""^(?:- |  )?{key} *:|"{key}" *:""", re.M) for key in ("kind", "metadata"))
_PLACEHOLDER = re.compile(r"""^[^"'#\n]{0,200}(?:\{\{|\{%|<%)""", re.M)  # One in quotes breaks no syntax.

Progress = Callable[[str, int, int], None]
"""Is told what is being done, how much of that is finished, and how much there is."""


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
    in_folder: bool = False  # Nobody named its file.


class _Document(NamedTuple):
    value: document.Value
    place: Place
    origin: str


@contextmanager
def errors_from(origin: str) -> Iterator[None]:
    """Puts `origin` in front of the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def no_progress(_what: str, _done: int, _total: int) -> None:
    """For callers that show none."""


def read_manifests(
    paths: Iterable[Path], recursive: bool, warnings: list[InputWarning], progress: Progress = no_progress
) -> list[Manifest]:
    """A file that is named must hold only objects. In a folder, what plainly is no object is passed over."""
    paths, files = list(paths), dict[str, tuple[Path, bool]]()
    for path in paths:
        if str(path) == "-" or not os.path.isdir(path):
            files[os.path.realpath(path)] = path, False
        else:
            for file in list_folder(path, recursive, warnings):
                files.setdefault(os.path.realpath(file), (file, True))
    found: list[Manifest] = []
    empty = bool(paths)
    for number, (file, in_folder) in enumerate(files.values()):
        if len(files) > 1:
            progress("Reading files", number, len(files))
        within = progress if len(files) == 1 else no_progress
        documents = _read_found(file, warnings, within) if in_folder else _read_named(file, within)
        empty &= not documents
        for value, place, origin in documents:
            found += _flatten_lists(Field(value), place, origin, in_folder, warnings)
    if empty:  # Otherwise a failed `helm template |` would look like a plan without problems.
        names = ", ".join(map(document.name_of, paths))
        problem = (
            "has no Kubernetes objects" if any(map(os.path.isdir, paths)) else "empty; expected Kubernetes objects"
        )
        causes = [str(each) for each in warnings if each.reason in (NOT_RENDERED, INVALID)]
        raise InputError(". ".join(causes or [f"{names}: {problem}", *map(str, warnings[:_MAX_NAMED])]))
    return found


def _read_named(file: Path, progress: Progress) -> list[_Document]:
    name, text = document.name_of(file), document.read_file(file, MAX_FILE_BYTES)
    try:
        with errors_from(name):
            documents = _documents(name, text, progress)
    except InputError:
        if _PLACEHOLDER.search(text) and (unrendered := how_to_render(file, unreadable=True)):
            raise InputError(str(unrendered)) from None
        raise
    if unrendered := how_to_render(file, unreadable=False):
        raise InputError(str(unrendered))
    return documents


def _read_found(file: Path, warnings: list[InputWarning], progress: Progress) -> list[_Document]:
    """A file that is no manifest gets a warning only if it has one of our keys."""
    name = str(file)
    try:
        if file.exists() and not file.is_file():  # A pipe would never end.
            return []
        text = document.read_file(file, MAX_FILE_BYTES)
    except InputError as error:
        warnings.append(
            InputWarning(
                name,
                "UnreadFile",
                str(error).removeprefix(f"{name}: "),
                "mend it if it is a manifest, as it is passed over",
            )
        )
        return []
    try:
        documents = _documents(name, text, progress)
    except InputError as error:
        documents = [_Document(text, Place(name, text, 0, 0), name)]
        if _HAS_KIND.search(text) and _HAS_METADATA.search(text):
            remedy = "fill in its placeholders, and pipe that to `-f -`"
            template = InputWarning(name, NOT_RENDERED, "this is a template, and is not read", remedy)
            warnings.append(template if _PLACEHOLDER.search(text) else invalid(name, error))
            return []
    for each in documents:
        if not _is_object(each.value):
            for key, _ in islice(keys.stray_keys(Field([each.value]), ()), 1):
                message = f"{key} is not judged, as this is no Kubernetes object"
                warnings.append(InputWarning(each.origin, "UnreadKey", message, "give the manifests made from it"))
    return [each for each in documents if _is_object(each.value)]


def _is_object(value: document.Value) -> bool:
    """Also true of an object that has lost or mistyped its kind, so that this is reported."""
    if isinstance(value, list):
        return bool(value) and all(map(_is_object, value))
    if not isinstance(value, dict):
        return False
    if {"apiVersion", "metadata", "spec"} <= value.keys():
        return True
    if not isinstance(kind := value.get("kind"), str):
        return False
    is_known = "apiVersion" in value or kind.lower() in KINDS or kind == config.KIND
    return bool(_KIND.fullmatch(kind)) and (is_known or "metadata" in value or "items" in value)


def _documents(name: str, text: str, progress: Progress) -> list[_Document]:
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
    found = [
        (value, Place(name, piece, before, number))
        for piece, before in (pieces if start == len(text) else [(text, 0)])
        for number, value in enumerate(_load(name, piece, progress))
    ]
    return [
        _Document(value, place, f"{name}, document {number}" if len(found) > 1 else name)
        for number, (value, place) in enumerate(found, 1)
    ]


def _load(name: str, text: str, progress: Progress) -> list[document.Value]:
    return document.load_all(text, progress=lambda done: progress(f"Reading {name}", done, len(text)))


def _flatten_lists(
    root: Field, place: Place, origin: str, in_folder: bool, warnings: list[InputWarning], implied_kind: str = ""
) -> Iterator[Manifest]:
    """The items of a PodList, as the API server sends it, have no kind of their own."""
    kind, items = "", root
    with passing_over(origin, in_folder, warnings):
        kind, items = _kind_and_items(root, implied_kind)
    if not isinstance(items.value, list):
        if kind:
            yield Manifest(KINDS.get(kind.lower(), kind), root, origin, place, in_folder)
        return
    for number, item in enumerate(items.value, 1):
        path = ".".join(filter(None, (place.path, items.path))) + f"[{number - 1}]"
        within = place._replace(path=path), f"{origin}, item {number}"
        yield from _flatten_lists(Field(item), *within, in_folder, warnings, re.sub("(?i)list$", "", kind))


def _kind_and_items(root: Field, implied_kind: str) -> tuple[str, Field]:
    if isinstance(root.value, str):
        raise root.expected("a Kubernetes object")
    if isinstance(root.value, list):
        return "List", root
    field = root["kind"]
    if not (kind := field.text() if field else implied_kind):
        raise field.error("is missing, so this is no Kubernetes object")
    if not _KIND.fullmatch(kind):
        raise field.expected("a kind, such as Pod")
    return kind, root["items"]
