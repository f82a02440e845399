"""Clients that send too much, stall or crowd the server, and a process without a free descriptor."""

import errno
import socket
import threading
import time
from contextlib import ExitStack, suppress
from http import HTTPStatus

import pytest

from cachelet.service import http
from cachelet.service.http import Endpoint, Reply, verdict
from tests.support.waiting import PATIENCE, wait_for

PROBE = b"GET /healthz HTTP/1.1\r\n\r\n"


class Server:
    def __init__(self, stack, with_verbs):
        self._stack, self.entered, self.release = stack, [], threading.Event()
        routes = {"/healthz": lambda _: verdict([]), "/slow": lambda _: Reply(HTTPStatus.OK, self._wait(b""))}
        self.endpoint = Endpoint(("127.0.0.1", 0), routes, {"slow": self._wait, "echo": bytes} if with_verbs else {})
        self.endpoint.start()
        stack.callback(self.endpoint.stop)
        stack.callback(self.release.set)

    def _wait(self, body):
        self.entered.append(len(body))
        self.release.wait(PATIENCE)
        return b"{}"

    def send(self, data):
        link = self._stack.enter_context(socket.create_connection(self.endpoint.server_address, PATIENCE))
        link.sendall(data)
        return link

    def ask(self, data):
        return read_to_end(self.send(data))


def read_to_end(link):
    return b"".join(iter(lambda: link.recv(65536), b"")).decode()


def post(verb, size):
    return b"POST /%s HTTP/1.1\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (verb, size, b"1" * size)


@pytest.fixture
def server(request):
    with ExitStack() as stack:
        yield Server(stack, getattr(request, "param", False))


with_verbs = pytest.mark.parametrize("server", [True], ids=["extender"], indirect=True)
both = pytest.mark.parametrize("server", [False, True], ids=["agent", "extender"], indirect=True)


@both
@pytest.mark.parametrize(
    ("head", "limit"),
    [
        (b"GET /healthz HTTP/1.1\r\n" + (b"A: " + b"a" * 65_000 + b"\r\n") * 98, "32 KiB"),
        (b"GET /healthz HTTP/1.1\r\n" + (b"A: " + b"a" * 1000 + b"\r\n") * 40, "32 KiB"),
        (b"GET /" + b"a" * 40_000 + b" HTTP/1.1\r\n", "32 KiB"),
        (b"GET /healthz HTTP/1.1\r\n" + b"A: a\r\n" * 101, "100 headers"),
    ],
    ids=["huge headers", "many long headers", "a long path", "many headers"],
)
def test_an_oversized_head_is_refused_with_its_limit(server, head, limit):
    reply = server.ask(head + b"\r\n")
    assert reply.startswith("HTTP/1.1 431")
    assert limit in reply


def test_a_scrape_with_a_long_token_is_answered(server):
    assert server.ask(b"GET /healthz HTTP/1.1\r\nAuthorization: Bearer " + b"a" * 16_000 + b"\r\n\r\n").endswith("ok\n")


@with_verbs
def test_each_request_on_a_connection_has_the_whole_limit(server):
    call = b"POST /echo HTTP/1.1\r\nA: " + b"a" * 20_000 + b"\r\nContent-Length: 1\r\n\r\n1"
    assert server.ask(call * 3 + PROBE).count("HTTP/1.1 200") == 4


@with_verbs
@pytest.mark.parametrize("start", [b"GET /healthz HTTP/1.1\r\nA: ", post(b"echo", 9999)[:-9999]], ids=["head", "body"])
def test_a_request_that_trickles_is_ended(server, monkeypatch, start):
    monkeypatch.setattr(http, "REQUEST_SECONDS", 0.2)
    link, reply = server.send(start), b""
    link.settimeout(0.02)
    for _ in range(500):
        with suppress(TimeoutError):
            reply = link.recv(65536)
            break
        link.sendall(b"a")
    assert reply.startswith(b"HTTP/1.1 408")


@with_verbs
def test_a_body_that_ends_early_reaches_no_verb(server):
    link = server.send(post(b"slow", 100)[:-50])
    link.shutdown(socket.SHUT_WR)
    server.release.set()
    assert "after 50 of its 100 bytes" in read_to_end(link)
    assert server.entered == []


@both
def test_stalled_clients_do_not_keep_a_probe_out(server, monkeypatch):
    monkeypatch.setattr(http, "REQUEST_SECONDS", 3600)
    stalled = post(b"echo", 10)[:-5] if server.endpoint.verbs else PROBE[:-2]
    for _ in range(270 if server.endpoint.verbs else 40):
        server.send(stalled)
    assert server.ask(PROBE).endswith("ok\n")


def test_a_crowd_on_one_page_does_not_keep_a_probe_out(server):
    admitted = [server.send(b"GET /slow HTTP/1.1\r\n\r\n") for _ in range(8)]
    wait_for("the crowd", lambda: len(server.entered) == 8)
    assert "limit of 8 requests" in server.ask(b"GET /slow HTTP/1.1\r\n\r\n")
    assert server.ask(PROBE).endswith("ok\n")
    server.release.set()
    assert all(read_to_end(link).startswith("HTTP/1.1 200") for link in admitted)
    assert server.ask(b"GET /slow HTTP/1.1\r\n\r\n").startswith("HTTP/1.1 200")


@with_verbs
def test_only_a_few_large_bodies_are_held_at_once_and_small_ones_pass(server, monkeypatch):
    admitted = [server.send(post(b"slow", 1 << 20)) for _ in range(4)]
    wait_for("the large bodies", lambda: len(server.entered) == 4)
    assert server.ask(post(b"echo", 300_000)).startswith("HTTP/1.1 200")
    monkeypatch.setattr(http, "_TURN_SECONDS", 0.01)
    assert "limit of 4 requests over 512 KiB" in server.ask(post(b"echo", 1 << 20))
    server.release.set()
    assert all(read_to_end(link).startswith("HTTP/1.1 200") for link in admitted)
    assert server.ask(post(b"echo", 1 << 20)).startswith("HTTP/1.1 200")


def test_without_a_free_descriptor_it_pauses_says_why_once_and_recovers(server, monkeypatch, caplog):
    attempts = []

    def accept(listener):
        attempts.append(time.monotonic())
        raise OSError(errno.EMFILE, "Too many open files")

    with monkeypatch.context() as patch:
        patch.setattr(socket.socket, "accept", accept)
        link = server.send(PROBE)
        wait_for("several attempts", lambda: len(attempts) > 3)
    assert attempts[3] - attempts[0] > 0.25
    assert caplog.text.count("Too many open files") == 1
    assert read_to_end(link).endswith("ok\n")
