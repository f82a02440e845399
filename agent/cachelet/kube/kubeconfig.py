"""Finds a person's cluster, user and namespace by kubectl's rules."""

import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

from cachelet.errors import InputError
from cachelet.policy import document

_MAX_FILE = 64 << 20  # One file can hold the certificates of hundreds of clusters.
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_Entries = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Context:
    """One context, with absolute paths."""

    name: str
    namespace: str
    cluster: Mapping[str, Any]
    user: Mapping[str, Any] = field(repr=False)

    def __str__(self) -> str:
        return f"context {document.quote(self.name)}"

    def as_kubeconfig(self) -> dict[str, Any]:
        return {
            "current-context": self.name,
            "contexts": [{"name": self.name, "context": {"cluster": "cluster", "user": "user"}}],
            "clusters": [{"name": "cluster", "cluster": dict(self.cluster)}],
            "users": [{"name": "user", "user": dict(self.user)}],
        }

    def impersonation(self) -> list[tuple[str, str]]:
        """The headers for the user's `as` keys. To ignore those would be to act with other rights than kubectl has."""
        user, extra = self.user, self.user.get("as-user-extra") or {}
        headers = [
            ("Impersonate-User", user.get("as")),
            ("Impersonate-Uid", user.get("as-uid")),
            *(("Impersonate-Group", group) for group in user.get("as-groups") or ()),
            *((f"Impersonate-Extra-{quote(key, safe='')}", each) for key in extra for each in extra[key]),
        ]
        return [(name, str(value)) for name, value in headers if value]


@dataclass(frozen=True)
class Kubeconfig:
    """Several files as one. The first file to set a name or the current context wins."""

    current: str
    contexts: _Entries
    clusters: _Entries
    users: _Entries = field(repr=False)

    def context(self, name: str = "", as_user: str = "", as_groups: Sequence[str] = ()) -> Context:
        if not (name := name or self.current):
            raise InputError("no current context is set; give --context, --kubeconfig or $KUBECONFIG")
        if name not in self.contexts:
            hint = document.nearest(name, self.contexts) if self.contexts else "the kubeconfig has none"
            raise InputError(f"context {document.quote(name)} does not exist; {hint}")
        entry = self.contexts[name]
        if not (cluster := self.clusters.get(str(entry.get("cluster")), {})).get("server"):
            raise InputError(f"context {document.quote(name)} names no cluster that has a server")
        given = {"as": as_user, "as-groups": list(as_groups)}
        user = self.users.get(str(entry.get("user")), {}) | {key: value for key, value in given.items() if value}
        return Context(name, str(entry.get("namespace") or "default"), cluster, user)


def load(explicit: Path | None = None) -> Kubeconfig:
    """Only a file that was named by the flag has to exist."""
    listed = [Path(each) for each in os.environ.get("KUBECONFIG", "").split(os.pathsep) if each]
    paths = [explicit] if explicit else [path for path in listed or [Path.home() / ".kube/config"] if path.exists()]
    files = [_read(path) for path in paths]
    return Kubeconfig(
        current=next((file.current for file in files if file.current), ""),
        contexts={name: entry for file in reversed(files) for name, entry in file.contexts.items()},
        clusters={name: entry for file in reversed(files) for name, entry in file.clusters.items()},
        users={name: entry for file in reversed(files) for name, entry in file.users.items()},
    )


def _read(path: Path) -> Kubeconfig:
    text, folder = document.read_file(path, _MAX_FILE), path.absolute().parent
    try:
        found = yaml.safe_load(io.StringIO(text)) or {}  # Given a stream, PyYAML quotes no line, and so no token.
        contexts, clusters, users = (
            {str(each["name"]): _anchored(each.get(kind) or {}, folder) for each in found.get(f"{kind}s") or ()}
            for kind in ("context", "cluster", "user")
        )
        return Kubeconfig(str(found.get("current-context") or ""), contexts, clusters, users)
    except yaml.YAMLError as error:
        raise InputError(f"{path}: is not YAML: {' '.join(str(error).split())}") from error
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(f"{path}: is not a kubeconfig") from error


def _anchored(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A relative path starts at the folder of its own file. A bare command is looked up in $PATH."""
    entry = entry | {key: str(folder / entry[key]) for key in _FILE_KEYS if entry.get(key)}
    if (plugin := entry.get("exec")) and os.path.dirname(plugin.get("command", "")):
        entry["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return entry
