"""The plugin's `parameters`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from cachelet.errors import InputError
from cachelet.policy.fields import Field
from cachelet.scheduler.storage.openstorage import Endpoint, read_token, read_trust

_NAMESPACE = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_SECONDS = re.compile(r"([0-9]{1,4}(?:\.[0-9]{1,3})?) ?s?")
_FEWEST_SECONDS, _MOST_SECONDS = 0.01, 3600


@dataclass(frozen=True)
class Settings:
    longhorn_namespace: str = ""
    portworx: Endpoint | None = None
    portworx_refresh: float = 30.0


def read_settings(parameters: Field) -> Settings:
    parameters.only("longhorn", "portworx")
    given = parameters["longhorn"].only("namespace")["namespace"]
    namespace = given.text() if given else ""
    if namespace and not _NAMESPACE.fullmatch(namespace):
        raise given.expected("a namespace's name")
    portworx = parameters["portworx"]
    portworx.only("url", "tokenFile", "caFile", "allowTokenOverHttp", "timeoutSeconds", "refreshSeconds")
    refresh = _seconds(portworx["refreshSeconds"], Settings.portworx_refresh)
    return Settings(namespace, _endpoint(portworx) if portworx else None, refresh)


def _endpoint(portworx: Field) -> Endpoint:
    url = portworx["url"].parsed(_url, "the address of Portworx's REST gateway")
    allowed = bool(portworx["allowTokenOverHttp"]) and portworx["allowTokenOverHttp"].boolean()
    token_file, ca_file = _file(portworx["tokenFile"], read_token), _file(portworx["caFile"], read_trust)
    if url.startswith("http:") and ca_file:
        raise portworx["caFile"].error("has no use with an http:// url; use https://")
    if url.startswith("http:") and token_file and not allowed:
        raise portworx["url"].error("would send the token unencrypted; use https://, or set allowTokenOverHttp: true")
    return Endpoint(url, token_file, ca_file, _seconds(portworx["timeoutSeconds"], 5.0))


def _url(text: str) -> str:
    # The text is not repeated, as it may hold a password.
    problem = InputError("expected https://HOST:PORT or http://HOST:PORT, with no user, query or fragment")
    try:
        url = parse_url(text)
    except LocationParseError:
        raise problem from None
    if url.scheme not in ("http", "https") or not url.host or any(mark in text for mark in "@?# "):
        raise problem
    return url.url.rstrip("/")


def _file(entry: Field, read: Callable[[Path], object]) -> Path | None:
    """Read once here, so that a mistake stops the start."""
    if not entry or not entry.text("a file's path"):
        return None
    path = Path(entry.text()).absolute()  # never `-`, which would be standard input
    entry.parsed(lambda _: read(path))
    return path


def _seconds(entry: Field, default: float) -> float:
    if not entry:
        return default
    wanted = f"a number of seconds from {_FEWEST_SECONDS} to {_MOST_SECONDS}"
    match = _SECONDS.fullmatch(entry.text(wanted))
    if not match or not _FEWEST_SECONDS <= float(match[1]) <= _MOST_SECONDS:
        raise entry.expected(wanted)
    return float(match[1])
