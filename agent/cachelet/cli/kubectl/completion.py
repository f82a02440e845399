"""The entry point `kubectl_complete-cachelet`, which kubectl runs with the words typed so far."""

import json
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import typer.main

from cachelet.cli.kubectl.main import app
from cachelet.cli.kubectl.session import FLAGS, Session, split_arguments
from cachelet.errors import InputError, OperationError
from cachelet.kube import kubeconfig
from cachelet.kube.api import path_of
from cachelet.tools.kubectl.targets import KINDS, POD, find_kind

# The last line tells the shell what else to do, as the sum of these.
_FILES, _NO_SPACE, _NO_FILES = 0, 2, 4
_TIMEOUT = 3.0
_MAX_NAMES = 5000
_FORMATS = ("json", "wide", "yaml")
_CHOICES = {"-o": _FORMATS, "--output": _FORMATS, "--sort-by": ("bandwidth", "cache"), "--for": ("10m", "30m", "1h")}
_LISTS = {"-n": "namespaces", "--namespace": "namespaces", "--agent-namespace": "namespaces", "--node": "nodes"}


def main(arguments: list[str] | None = None) -> None:
    *before, word = (sys.argv[1:] if arguments is None else arguments) or [""]
    if word.startswith("-") and "=" in word:  # The shell completes only what follows the sign.
        flag, _, word = word.partition("=")
        before.append(flag)
    if before[-1:] == ["--kubeconfig"]:
        print(f":{_FILES}")
        return
    offered: list[str] = []
    with suppress(InputError, OperationError, ValueError):
        # A shell expands the words that it is offered, so a name with special characters is left out.
        offered = [each for each in _candidates(before, word) if each.startswith(word)]
        offered = [each for each in offered if re.fullmatch(r"[\w./:@-]+", each, re.ASCII)]
    are_types = bool(offered) and all(each.endswith("/") for each in offered)
    print(*sorted(offered), f":{_NO_FILES + _NO_SPACE * are_types}", sep="\n")


def _candidates(before: list[str], word: str) -> Iterable[str]:
    last = before[-1] if before else ""
    session, rest = split_arguments(before[:-1] if last in (*FLAGS, "-n") else before)
    commands: dict[str, Any] = typer.main.get_command(app).commands  # type: ignore[attr-defined]
    options = (
        [each for each in commands[rest[0]].params if each.opts[0][0] == "-"] if commands.keys() & rest[:1] else []
    )
    with_value = {*FLAGS, "-n", *(flag for each in options if not each.is_flag for flag in each.opts)}
    if last in with_value:
        return _values(session, last)
    if word.startswith("-"):
        return [*FLAGS, "--help", *(each.opts[0] for each in options)]
    if not rest:
        return [name for name, command in commands.items() if not command.hidden]
    if rest[0] == "nodes":
        return _names(session, "v1", "nodes")
    has_target = any(previous not in with_value and not each.startswith("-") for previous, each in pairwise(rest))
    return _targets(session, word) if options and not has_target else ()


def _values(session: Session, flag: str) -> Iterable[str]:
    if flag == "--context":
        return kubeconfig.load(Path(session.kubeconfig).expanduser() if session.kubeconfig else None).contexts
    return _names(session, "v1", _LISTS[flag]) if flag in _LISTS else _CHOICES.get(flag, ())


def _targets(session: Session, word: str) -> list[str]:
    typed, slash, _ = word.partition("/")
    if not slash:
        types = [f"{kind.name}/" for kind in KINDS if kind.name.startswith(word)]
        return types or _names(session, POD.api_version, "pods", namespaced=True)
    if not (kind := find_kind(typed)):
        return []
    return [f"{typed}/{name}" for name in _names(session, kind.api_version, f"{kind.name}s", namespaced=True)]


def _names(session: Session, api_version: str, plural: str, namespaced: bool = False) -> list[str]:
    cluster = session.connect()
    path = path_of(api_version, plural, namespace=cluster.namespace if namespaced else "")
    only_metadata = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
    page = json.loads(cluster.api.read_page(f"{path}?limit={_MAX_NAMES}", only_metadata, _TIMEOUT))
    return [each["metadata"]["name"] for each in page["items"] or ()]
