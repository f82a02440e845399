"""What the two daemons' own tests of their endpoints leave out."""

import http.client
from contextlib import closing

import pytest

from cachelet.errors import InputError, OperationError
from cachelet.service.http import Endpoint, verdict


def echo(body):
    if error := {b"bad": InputError, b"early": OperationError}.get(body):
        raise error(f"it is {body.decode()}")
    return body


@pytest.fixture
def answers():
    return []


@pytest.fixture
def link(answers):
    routes = {"/healthz": lambda _: verdict([])}
    endpoint = Endpoint(("127.0.0.1", 0), routes, {"echo": echo}, lambda *answer: answers.append(answer[:2]))
    endpoint.start()
    with closing(http.client.HTTPConnection(*endpoint.server_address, timeout=60)) as link:
        yield link
    endpoint.stop()


def ask(link, *request):
    link.request(*request)
    reply = link.getresponse()
    return reply.status, reply.read()


def test_calls_share_a_connection_even_after_an_error_and_each_is_reported(link, answers):
    assert ask(link, "POST", "/echo", b"{}") == (200, b"{}")
    first = link.sock
    assert ask(link, "POST", "/echo", b"bad") == (400, b'{"Error":"it is bad"}')
    assert ask(link, "POST", "/echo", b"early") == (503, b'{"Error":"it is early"}')
    assert first is link.sock is not None
    assert answers == [("echo", 200), ("echo", 400), ("echo", 503)]


def test_a_page_ends_its_connection_and_is_not_reported(link, answers):
    assert ask(link, "GET", "/healthz?verbose") == (200, b"ok\n")
    assert (link.sock, answers) == (None, [])


def test_a_call_without_a_length_is_refused(link):
    link.putrequest("POST", "/echo")
    link.endheaders()
    assert link.getresponse().status == 411


def test_a_port_that_is_taken_is_named(link):
    with pytest.raises(OperationError, match=f"cannot listen on 127.0.0.1:{link.port}: Address already in use"):
        Endpoint((link.host, link.port), {})
