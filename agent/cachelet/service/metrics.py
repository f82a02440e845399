"""The page that Prometheus scrapes."""

import gzip
import threading
from collections.abc import Mapping
from http import HTTPStatus

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder, gzip_accepted

from cachelet.service.http import Reply, Route


def metrics_route(registry: CollectorRegistry) -> Route:
    one_at_a_time = threading.Lock()  # Making a page can take megabytes.

    def route(headers: Mapping[str, str]) -> Reply:
        encode, content_type = choose_encoder(headers.get("accept", ""))
        with one_at_a_time:
            page = encode(registry)
        reply_headers = {"Content-Type": content_type}
        if gzip_accepted(headers.get("accept-encoding", "")):
            return Reply(HTTPStatus.OK, gzip.compress(page, 1), reply_headers | {"Content-Encoding": "gzip"})
        return Reply(HTTPStatus.OK, page, reply_headers)

    return route
