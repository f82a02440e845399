"""An extender that passes every node and scores each 0, on the standard library's server, as ours is."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        nodes = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["NodeNames"]
        reply = {"NodeNames": nodes} if self.path == "/filter" else [{"Host": node, "Score": 0} for node in nodes]
        body = json.dumps(reply, separators=(",", ":"), check_circular=False).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
