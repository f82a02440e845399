"""Serves the agent's documents over HTTP, only to a caller whose token the API server vouches for."""

import hashlib
import json
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from http import HTTPStatus

from cachelet.api import viewer
from cachelet.kube.api import Api, ApiError, Json, path_of
from cachelet.service.http import Reply, Route
from cachelet.service.rate_limit import TokenBucket
from cachelet.service.recent import Recent

_REVIEWS = path_of("authentication.k8s.io/v1", "tokenreviews")
_TRUST_SECONDS = 30.0  # One command makes several requests, which need only one review.
_MAX_TOKEN = 8 << 10


class Viewers:
    def __init__(self, api: Api, namespace: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._api, self._clock = api, clock
        self._user = f"system:serviceaccount:{namespace}:{viewer.ACCOUNT}"
        self._lock = threading.Lock()
        self._one_at_a_time = threading.Lock()  # Making a page can take megabytes.
        # Whoever reaches the port can send a token, and must not be able to flood the API server through us.
        self._reviews = TokenBucket(clock, per_second=2, burst=20)
        self._trusted_until: Recent[bytes, float] = Recent(64)

    def routes(self, status: Callable[[], Json], usage: Callable[[], Json]) -> dict[str, Route]:
        return {viewer.STATUS_PAGE: partial(self._serve, status), viewer.USAGE_PAGE: partial(self._serve, usage)}

    def _serve(self, document: Callable[[], Json], headers: Mapping[str, str]) -> Reply:
        if refusal := self._refusal(headers.get(viewer.HEADER, "")):
            return refusal
        with self._one_at_a_time:
            page = json.dumps(document(), separators=(",", ":")).encode()
        return Reply(HTTPStatus.OK, page, {"Content-Type": "application/json"})

    def _refusal(self, token: str) -> Reply | None:
        forbidden = Reply(HTTPStatus.FORBIDDEN, f"this page needs a token of {viewer.ACCOUNT}\n".encode())
        if not 0 < len(token) <= _MAX_TOKEN:
            return forbidden
        digest = hashlib.sha256(token.encode()).digest()
        with self._lock:
            if (until := self._trusted_until.get(digest)) and self._clock() < until:
                return None
            if self._reviews.delay():
                return Reply(HTTPStatus.TOO_MANY_REQUESTS, b"too many tokens have been sent; try again\n")
            self._reviews.spend()
        try:
            review = self._api.create(_REVIEWS, {"spec": {"token": token, "audiences": [viewer.AUDIENCE]}})
        except ApiError as error:
            problem = f"the agent cannot have the token reviewed ({error.status or 'no answer'})\n"
            return Reply(HTTPStatus.SERVICE_UNAVAILABLE, problem.encode())
        if not self._is_viewer(review.get("status", {})):
            return forbidden
        with self._lock:
            self._trusted_until.put(digest, self._clock() + _TRUST_SECONDS)
        return None

    def _is_viewer(self, verdict: Json) -> bool:
        """Any pod can get a token for any audience, so the audience alone proves nothing."""
        user = verdict.get("user", {}).get("username") if verdict.get("authenticated") else None
        return user == self._user and viewer.AUDIENCE in verdict.get("audiences", ())
