"""An API server whose replies are endless, too large or slow."""

import itertools
import json
import time
import tracemalloc
from urllib.parse import parse_qs, urlsplit

import pytest

from cachelet.kube import api as api_module
from cachelet.kube.api import Api, ApiError
from tests.kube.test_credentials import KUBECONFIG, SERVER
from tests.storage.gateway import Gateway

MIB = 1 << 20


@pytest.fixture
def server():
    with Gateway(None) as server:
        yield server


@pytest.fixture
def api(server, tmp_path):
    (file := tmp_path / "kubeconfig").write_text(KUBECONFIG.replace(SERVER, server.url))
    return Api(file)


def chunked(chunks, status=200, pause=0.0):
    def answer(handler):
        handler.send_response(status)
        handler.send_header("Transfer-Encoding", "chunked")
        handler.end_headers()
        for chunk in itertools.chain(chunks, [b""]):
            handler.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            time.sleep(pause)

    return answer


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize("ask", [Api.get, lambda api, path: list(api.stream(path, 60))], ids=["get", "watch"])
def test_a_reply_is_dropped_at_its_limit_and_the_next_one_is_read(server, api, ask, status):
    server.faults = {"/long": chunked([b" " * MIB] * 40, status), "/short": chunked([b"{}"])}
    with pytest.raises(ApiError, match="limit of 16 MiB"):
        ask(api, "/long")
    assert api.get("/short") == {}


def test_a_watch_may_bring_any_amount_in_events_of_the_usual_size(server, api):
    line = json.dumps({"object": "a" * MIB}).encode() + b"\n"
    server.faults["/"] = chunked([line[:100], line[100:] + line, b"{}\n{", b"}\n"] * 10)
    assert [len(event.get("object", "")) for event in api.stream("/pods", 60)] == [MIB, MIB, 0, 0] * 10


def test_a_reply_that_trickles_ends_at_the_timeout(server, api):
    server.faults["/"] = chunked([b" "] * 300, pause=0.01)
    with pytest.raises(ApiError, match="timed out") as raised:
        api.request("GET", "/pods", timeout=0.5)
    assert raised.value.transient


def test_a_reply_that_is_nested_too_deeply_is_an_ordinary_error(server, api):
    server.faults["/"] = chunked([b"[" * 100_000])
    with pytest.raises(ApiError, match="not an API server's"):
        api.get("/pods")


def test_a_list_of_large_objects_is_read_in_smaller_pages(server, api):
    def page(handler):
        query = parse_qs(urlsplit(handler.path).query)
        first = int(query.get("continue", [0])[0])
        end = min(first + int(query["limit"][0]), 100)
        items = [{"number": number, "text": "a" * 250_000} for number in range(first, end)]
        handler.reply(200, {"items": items, "metadata": {"continue": str(end) if end < 100 else ""}})

    server.faults["/"] = page
    assert [item["number"] for page in api.pages("/pods") for item in page["items"]] == list(range(100))


@pytest.mark.parametrize(("limit", "items"), [("MAX_LISTED", [{}] * 10), ("LIST_SECONDS", [])])
def test_a_list_that_never_ends_is_given_up(server, api, monkeypatch, limit, items):
    monkeypatch.setattr(api_module, limit, 25 if items else 0)
    server.faults["/"] = lambda handler: handler.reply(200, {"items": items, "metadata": {"continue": "more"}})
    with pytest.raises(ApiError, match="the list is over the limit"):
        list(itertools.islice(api.pages("/pods"), 100))


def test_a_large_page_is_never_decoded_whole(server, api):
    item = {f"cachelet.io/k{number}": {} for number in range(12_500)}
    server.faults["/"] = chunked([json.dumps({"items": [item] * 20, "metadata": {}}).encode()])
    tracemalloc.start()
    try:
        assert sum(page["items"].count(item) for page in api.pages("/pods")) == 20
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 25 * MIB  # Decoded whole, its 5 MiB take over 30 more.
