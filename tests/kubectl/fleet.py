"""A stand-in for an API server with many agents behind it, for what one real node cannot show."""

import itertools
import json
import time
from collections import defaultdict
from urllib.parse import parse_qs, unquote, urlsplit

from cachelet.kube.api import format_time
from tests.kube.stand_in import StandIn
from tests.support.paths import ROOT

NODES = "/apis/cachelet.io/v1alpha1/resctrlnodes"
AGENTS = "/api/v1/namespaces/cachelet-system/pods"
PODS = "/api/v1/namespaces/default/pods"


class Fleet(StandIn):
    request_queue_size = 128

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = type("Handler", (self.RequestHandlerClass,), {"do_POST": _post})
        self.objects = defaultdict(dict)  # by their collection's path, and then by name
        self.pages = {}  # by node: a function from a page's name to a status and a body
        self.answer = self._answer

    def add_node(self, name, age=0, pages=None, **changes):
        """Its ResctrlNode is one that release 21cb34e wrote, with room to spare and with these changes."""
        status = json.loads((ROOT / "tests/data/releases/21cb34e/resctrlnode.json").read_text())["status"]
        status["agent"] |= {"state": "Running", "heartbeatTime": format_time(time.time() - age)}
        status |= {"slots": {"total": 7, "used": 2, "free": 5}, "groups": [], "problems": []}
        self.add(NODES, name, status=status | {"mode": "Enforce", "configHash": "usual"} | changes)
        self.add("/api/v1/nodes", name)
        if pages:
            self.pages[name] = pages
            containers = [{"name": "agent", "ports": [{"name": "http", "containerPort": 9464}]}]
            self.add(AGENTS, name, {"namespace": "cachelet-system"}, spec={"nodeName": name, "containers": containers})

    def add_pod(self, name, node, annotations=None, **status):
        metadata = {"namespace": "default", "uid": f"uid-{name}", "annotations": annotations or {}}
        self.add(PODS, name, metadata, spec={"nodeName": node}, status=status)

    def add(self, collection, name, metadata=None, **rest):
        self.objects[collection][name] = {"metadata": {"name": name, **(metadata or {})}, **rest}

    def _answer(self, request):
        url = urlsplit(request.path)
        path, proxied, page = unquote(url.path).partition(":9464/proxy/")
        collection, _, name = path.rpartition("/")
        if proxied:
            status, body = self.pages[name](page)
            return status, {}, body
        if path.endswith("/cachelet-viewer/token"):
            return 201, {}, {"status": {"token": "viewer"}}
        if name in self.objects[collection]:
            return 200, {}, self.objects[collection][name]
        if not name.endswith("s"):
            return 404, {}, {"message": f'"{name}" not found'}
        node = parse_qs(url.query).get("fieldSelector", [""])[0].partition("spec.nodeName=")[2]
        items = self.objects[PODS if path == "/api/v1/pods" else path].values()
        return (
            200,
            {},
            {"metadata": {}, "items": [each for each in items if not node or each["spec"]["nodeName"] == node]},
        )


def _post(handler):
    handler.rfile.read(int(handler.headers["Content-Length"]))
    handler.do_GET()


def agent(pods, before_each=lambda: None):
    """The pages of an agent whose pods move these bytes a second."""
    readings = itertools.count(1)

    def usage(key, rate):
        known = {"uid": f"uid-{key.partition('/')[2]}", "group": "/", "class": "", "state": "Unmanaged"}
        return known | {"unmonitored": "", "bytesPerSecond": rate, "domains": {"0": {"bytesPerSecond": rate}}}

    def pages(page):
        before_each()
        return 200, {"reading": next(readings), "pods": {key: usage(key, rate) for key, rate in pods.items()}}

    return pages


def unreachable(page):
    return 503, {"message": "error trying to reach service: connection refused"}
