"""A stand-in for Portworx's REST gateway, over HTTPS on loopback."""

import json
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOKEN = "eyJhbGciOiJIUzI1NiJ9.stand-in.c2lnbmF0dXJl"


def make_certificate(folder: Path) -> Path:
    """Self-signed, for 127.0.0.1. Its key is beside it."""
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt"
        " -subj /CN=gateway -days 2 -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "tls.crt"


class Gateway(ThreadingHTTPServer):
    def __init__(self, certificate: Path | None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if certificate else None
        if certificate:
            self.tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self.server_port}"
        self.token = TOKEN
        self.nodes, self.volumes = {}, {}
        self.faults = {}  # by a part of the path: a function that answers in the handler's place
        self.requests = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def finish_request(self, request, address):
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) if self.tls else request as link:
            super().finish_request(link, address)

    def set_node(self, name, status=None):
        self.nodes[name] = {"id": f"id-{name}", "scheduler_node_name": name} | ({"status": status} if status else {})

    def set_volume(self, claim, nodes, shared=False, **spec):
        service = {"sharedv4": True, "sharedv4_service_spec": {}} if shared else {}
        sets = [{"nodes": [f"id-{node}" for node in nodes]}]
        self.volumes[f"vol-{claim}"] = {"id": f"vol-{claim}", "replica_sets": sets, "spec": service | spec}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        gateway = self.server
        gateway.requests.append(self.path)
        volume = gateway.volumes.get(self.path.removeprefix("/v1/volumes/inspect/"))
        if fault := next((fault for part, fault in list(gateway.faults.items()) if part in self.path), None):
            fault(self)
        elif self.headers["Authorization"] != (gateway.token and f"Bearer {gateway.token}"):
            self.reply(401, {"code": 16, "message": f"refused {self.headers['Authorization']}"})
        elif self.path == "/v1/nodes/filters":
            self.reply(200, {"nodes": list(gateway.nodes.values())})
        elif volume:
            self.reply(200, {"volume": volume})
        else:
            self.reply(404, {"code": 5, "message": "not found"})

    def reply(self, status, body, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(data)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
