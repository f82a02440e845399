"""Where the API server is, and how to authenticate to it. The `kubernetes` package reads the settings.

Its model classes are never touched: they load lazily, and would double the process's size.
"""

import io
import socket
import ssl
import threading
from http import HTTPStatus
from pathlib import Path
from typing import Any

import urllib3
import yaml
from urllib3.connection import HTTPSConnection

from cachelet.errors import InputError
from cachelet.kube.errors import ApiError, cause_of
from cachelet.kube.kubeconfig import Context
from cachelet.policy import document

CONNECTIONS = 64  # They are opened only as they are needed, and `kubectl cachelet top` asks this many nodes at once.

# A peer that vanished without a reset is noticed within 25 s, however quiet the connection. macOS has no TCP_KEEPIDLE.
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *(
        (socket.IPPROTO_TCP, getattr(socket, name), value)
        for name, value in _KEEPALIVE.items()
        if hasattr(socket, name)
    ),
]


class _TlsConnection(HTTPSConnection):
    def connect(self) -> None:
        """urllib3 changes the context as it connects, so one that threads share can crash or hang OpenSSL."""
        verify = urllib3.util.resolve_cert_reqs(self.cert_reqs) != ssl.CERT_NONE
        self.ssl_context = _tls_context(verify, bool(self.ca_certs))
        super().connect()


class _TlsPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _TlsConnection


class Credentials:
    def __init__(self, kubeconfig: Path | Context | None) -> None:
        """Without a kubeconfig it uses the pod's ServiceAccount. It may raise InputError."""
        from kubernetes.client.configuration import Configuration
        from kubernetes.client.rest import RESTClientObject
        from kubernetes.config import load_incluster_config
        from kubernetes.config.kube_config import KubeConfigLoader

        self._settings = settings = Configuration()
        self._lock = threading.Lock()
        self._source = ""
        # It is read here, because the package's own reader puts whole entries, with their tokens, into its errors.
        text = document.read_file(kubeconfig) if isinstance(kubeconfig, Path) else ""
        try:
            if kubeconfig:
                found = _parse(text) if isinstance(kubeconfig, Path) else kubeconfig.as_kubeconfig()
                folder = kubeconfig.absolute().parent if isinstance(kubeconfig, Path) else Path.cwd()
                loader = KubeConfigLoader(found, config_base_path=str(folder))
                loader.load_and_set(settings)
                self._source = _source_of(found, loader.current_context["context"].get("user"))
            else:
                load_incluster_config(settings)
            settings.connection_pool_maxsize = CONNECTIONS
            self.host: str = settings.host.rstrip("/")
            self.pool: urllib3.PoolManager = RESTClientObject(settings).pool_manager
        except Exception as error:  # A malformed file can make the loader raise anything.
            subject = kubeconfig or "the pod's ServiceAccount"
            raise InputError(f"{subject}: cannot be used to reach Kubernetes: {cause_of(error)}") from error
        self.pool.connection_pool_kw["socket_options"] = _SOCKET_OPTIONS
        if self.pool.pool_classes_by_scheme["https"] is urllib3.HTTPSConnectionPool:  # A SOCKS proxy has its own.
            self.pool.pool_classes_by_scheme = {**self.pool.pool_classes_by_scheme, "https": _TlsPool}

    def authorization(self) -> dict[str, str]:
        """Returns the headers of a request. Raises ApiError rather than let it go as `system:anonymous`."""
        try:
            with self._lock:  # This may run a credential plugin.
                token = self._settings.auth_settings().get("BearerToken", {}).get("value")
        except Exception as error:
            raise ApiError(HTTPStatus.UNAUTHORIZED, f"cannot renew the token: {cause_of(error)}") from error
        if self._source and not (token or self._settings.cert_file):  # The package logs the cause, and carries on.
            raise ApiError(HTTPStatus.UNAUTHORIZED, f"{self._source} gave no credentials")
        return {"Authorization": token.strip()} if token else {}


def _parse(kubeconfig: str) -> dict[str, Any]:
    found = yaml.safe_load(io.StringIO(kubeconfig))  # Given a stream, PyYAML quotes no line in an error.
    if not isinstance(found, dict):
        raise ValueError("it is empty" if found is None else "it is not a kubeconfig")
    return found


def _source_of(kubeconfig: dict[str, Any], name: str | None) -> str:
    """Names what gives this user's credentials at run time, and so can fail for a while. It may be empty."""
    match next((entry.get("user") for entry in kubeconfig.get("users") or () if entry.get("name") == name), None):
        case {"exec": {"command": command}}:
            return f"the credential plugin {command}"
        case {"auth-provider": {"name": provider}}:
            return f"the auth provider {provider}"
        case {"tokenFile": file}:
            return f"the tokenFile {file}"
    return ""


def _tls_context(verify: bool, has_own_ca: bool) -> ssl.SSLContext:
    """Accepts the certificates that kubectl accepts. Python 3.13's strict checks refuse the CAs of older clusters."""
    context = urllib3.util.create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if verify else ssl.CERT_NONE)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if verify and not has_own_ca:
        context.load_default_certs()
    return context
