"""A plain HTTP proxy in front of the lab's API server, which lets a test run code before and after each write."""

import http.client
import json
import ssl
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.cluster import HOME, KUBECONFIG


class ApiTap(ThreadingHTTPServer):
    """`before` and `after` take the method, path and body. A true result closes the connection without a reply."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        settings = json.loads(KUBECONFIG.read_text())
        self.token = settings["users"][0]["user"]["token"]
        settings["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self.server_port}"}
        self.kubeconfig = HOME / "tapped-kubeconfig"
        self.kubeconfig.write_text(json.dumps(settings))
        self.tls = ssl.create_default_context(cafile=HOME / "tls.crt")
        self.reading = threading.Event()  # clear it to hold up lists and watches
        self.reading.set()
        self.heal()

    def heal(self):
        self.before = self.after = lambda method, path, body: False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _forward(self):
        tap, writes = self.server, self.command != "GET" and "/events" not in self.path
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {"Authorization": f"Bearer {tap.token}", "Content-Type": self.headers.get("Content-Type", "")}
        self.close_connection = True
        tap.reading.wait()
        if writes and tap.before(self.command, self.path, body):
            return
        with closing(http.client.HTTPSConnection("127.0.0.1", context=tap.tls)) as upstream, suppress(OSError):
            upstream.request(self.command, self.path, body, headers)
            answer = upstream.getresponse()
            if writes and tap.after(self.command, self.path, body):
                return
            self.send_response(answer.status)
            self.send_header("Transfer-Encoding", "chunked")
            self.send_header("Connection", "close")
            self.end_headers()
            with suppress(http.client.IncompleteRead):
                while chunk := answer.read1():
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _forward

    def log_message(self, *_):
        pass
