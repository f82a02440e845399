"""An HTTP server on loopback that records each request, and answers as a test tells it to."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

EMPTY_LIST = {"metadata": {"resourceVersion": "7"}, "items": []}


class Request(NamedTuple):
    time: float
    path: str
    authorization: str | None


class StandIn(ThreadingHTTPServer):
    """`answer` takes a Request, and returns a status, headers and a body."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests = []
        self.answer = lambda request: (200, {}, EMPTY_LIST)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def kubeconfig(self, folder, user=None, **cluster):
        settings = {
            "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": self.url, **cluster}}],
            "users": [{"name": "u", "user": user or {"token": "t"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        }
        (file := folder / "kubeconfig").write_text(json.dumps(settings))
        return file


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(request := Request(time.monotonic(), self.path, self.headers["Authorization"]))
        status, headers, body = self.server.answer(request)
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def credential_plugin(folder, token, failing_runs):
    """A kubeconfig's user, whose plugin fails on those runs. Its token has expired already, so each request runs it."""
    version = "client.authentication.k8s.io/v1"
    status = {"token": token, "expirationTimestamp": "2001-01-01T00:00:00Z"}
    output = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    runs = folder / "runs"
    failing = "|".join(map(str, failing_runs))
    script = f"echo >>{runs}; case $(wc -l <{runs}) in {failing}) echo no network >&2; exit 1;; esac; echo '{output}'"
    return {"exec": {"apiVersion": version, "command": "/bin/sh", "args": ["-c", script], "interactiveMode": "Never"}}
