"""Who gets an agent's status over HTTP. tests/lab/test_kubectl.py has the real API server's verdicts."""

import json

import pytest

from cachelet.kube.api import ApiError
from cachelet.kube.viewers import Viewers

VIEWER = "system:serviceaccount:ops:cachelet-viewer"
VERDICTS = {
    "good": {"authenticated": True, "user": {"username": VIEWER}, "audiences": ["cachelet.io/agent"]},
    "expired": {"user": {"username": VIEWER}, "audiences": ["cachelet.io/agent"]},
    "for-the-api": {"authenticated": True, "user": {"username": VIEWER}, "audiences": ["https://kubernetes"]},
    "a-tenant": {
        "authenticated": True,
        "user": {"username": "system:serviceaccount:shop:cachelet-viewer"},
        "audiences": ["cachelet.io/agent"],
    },
}


class Pages:
    def __init__(self):
        self.now, self.reviews, self.verdicts, self.api_is_away = 0.0, 0, dict(VERDICTS), False
        self._routes = Viewers(self, "ops", lambda: self.now).routes(lambda: {"is": "status"}, lambda: {"is": "usage"})

    def create(self, path, body):
        self.reviews += 1
        if self.api_is_away:
            raise ApiError(0, "no answer")
        return {"status": self.verdicts.get(body["spec"]["token"], {})}

    def get(self, page, token):
        return self._routes[page]({"x-cachelet-token": token} if token else {})


@pytest.mark.parametrize("page", ["status", "usage"])
def test_only_the_viewers_token_for_the_agents_opens_a_page(page):
    pages = Pages()
    assert json.loads(pages.get(f"/{page}", "good").body) == {"is": page}
    for token in ("", "unknown", "expired", "for-the-api", "a-tenant"):
        assert pages.get(f"/{page}", token).status == 403


def test_a_token_is_reviewed_again_after_a_while():
    pages = Pages()
    assert [pages.get("/usage", "good").status for _ in range(3)] == [200] * 3
    assert pages.reviews == 1
    del pages.verdicts["good"]
    pages.now = 31
    assert pages.get("/usage", "good").status == 403


def test_nothing_is_served_while_no_token_can_be_reviewed():
    pages = Pages()
    pages.api_is_away = True
    assert pages.get("/status", "good").status == 503


def test_many_wrong_tokens_cause_few_reviews_and_do_not_stop_a_command_under_way():
    pages = Pages()
    pages.get("/usage", "good")
    assert {pages.get("/usage", f"wrong-{n}").status for n in range(200)} == {403, 429}
    assert (pages.reviews, pages.get("/usage", "good").status) == (20, 200)
