"""Lists, watches and discovery in memory, for the tests that run without an API server."""

import queue
import threading
from collections import defaultdict

from cachelet.kube.api import ApiError
from tests.storage.objects import collection_of


class _Stream:
    def __init__(self, backlog):
        self.events = queue.Queue()
        for event in backlog:
            self.events.put(event)

    def __iter__(self):
        while event := self.events.get():
            yield event
            self.events.task_done()

    def interrupt(self):
        self.events.put(None)


class MemoryApi:
    def __init__(self):
        self.longhorn = []  # the plurals that are installed
        self.refusals = {}  # by a part of the path
        self.asked = []
        self._lock = threading.Lock()
        self._history = defaultdict(list)  # a version is an index into it
        self._streams = defaultdict(list)

    def put(self, *manifests, kind="MODIFIED"):
        """Returns once every open watch has handled them."""
        for manifest in manifests:
            path = collection_of(manifest)
            with self._lock:
                version = {"resourceVersion": str(len(self._history[path]) + 1)}
                event = {"type": kind, "object": manifest | {"metadata": manifest["metadata"] | version}}
                self._history[path].append(event)
                streams = list(self._streams[path])
            for stream in streams:
                stream.events.put(event)
                stream.events.join()

    def delete(self, *manifests):
        self.put(*manifests, kind="DELETED")

    def end_watches(self, part, expired=False):
        with self._lock:
            for path in [path for path in self._streams if part in path]:
                for stream in self._streams.pop(path):
                    stream.events.put({"type": "ERROR", "object": {"code": 410}} if expired else None)

    def watching(self, part):
        with self._lock:
            return sum(len(streams) for path, streams in self._streams.items() if part in path)

    def _check(self, path):
        self.asked.append(path)
        for part, status in list(self.refusals.items()):
            if part in path:
                raise ApiError(status, f"refused with {status}")
        if "longhorn.io" in path and not self.longhorn:
            raise ApiError(404, "the server could not find the requested resource")

    def get(self, path):
        self._check(path)
        return {"resources": [{"name": plural} for plural in self.longhorn]}

    def replace(self, path, body):
        """Only the status of a cluster-scoped object."""
        self._check(path)
        name = body["metadata"]["name"]
        (page,) = self.pages(collection_of(body))
        (stored,) = (found for found in page["items"] if found["metadata"]["name"] == name)
        self.put(stored | {"status": body["status"]})
        (page,) = self.pages(collection_of(body))
        return next(found for found in page["items"] if found["metadata"]["name"] == name)

    def create(self, path, body):
        """Only events, which are not kept."""
        self._check(path)
        return body

    def pages(self, path, **_):
        self._check(path)
        with self._lock:
            history = list(self._history[path])
        last = {(e["object"]["metadata"].get("namespace"), e["object"]["metadata"]["name"]): e for e in history}
        items = [event["object"] for event in last.values() if event["type"] != "DELETED"]
        yield {"items": items, "metadata": {"resourceVersion": str(len(history))}}

    def stream(self, path, silence, **query):
        self._check(path)
        with self._lock:
            self._streams[path].append(stream := _Stream(self._history[path][int(query["resourceVersion"]) :]))
        return stream
