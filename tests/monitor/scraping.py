"""Reading /metrics as a scraper does."""

import socket
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()


def get(address, path="/metrics", headers=None, method="GET"):
    """The body and the headers."""
    request = urllib.request.Request("http://{}:{}{}".format(*address, path), headers=headers or {}, method=method)
    with _DIRECT.open(request, timeout=60) as reply:
        return reply.read(), reply.headers


def by_series(families):
    """Each value under `NAME LABEL-VALUES`, without our prefix, and with the labels sorted by name."""
    return {
        " ".join([sample.name.removeprefix("cachelet_"), *(v for _, v in sorted(sample.labels.items()))]): sample.value
        for family in families
        for sample in family.samples
    }


def scrape(address):
    return by_series(text_string_to_metric_families(get(address)[0].decode()))
