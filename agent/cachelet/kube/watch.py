"""List and watch: keeps a consumer up to date with a collection, whatever happens to the connection."""

import logging
import random
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Generic, Protocol, TypeVar

from cachelet.kube.api import Api, ApiError, Json, Stream
from cachelet.service.backoff import Backoff

log = logging.getLogger(__name__)

T = TypeVar("T")

SILENCE = 90.0  # The API server sends a bookmark about once a minute.
# A request lasts up to twice this long. A new one spreads the load over API servers, and presents a new token.
_LIFETIME = 300
_FIRST_DELAY = 0.25
_LONGEST_DELAY = 5.0
_LONGEST_DELAY_IF_REFUSED = 30.0
_RESET_BACKOFF_AFTER = 5.0  # A watch that ends sooner counts as a failure, even without an error.


class Consumer(Protocol[T]):
    """Its methods are called on the watch's thread, one at a time."""

    def listed(self, items: list[T]) -> None:
        """Takes the whole collection, at the start and whenever events may have been lost."""

    def changed(self, item: T) -> None:
        """Takes an object that was added or modified."""

    def deleted(self, item: T) -> None:
        """Takes an object that was deleted, or that the selectors stopped matching."""


class Watch(Generic[T]):
    def __init__(
        self,
        api: Api,
        path: str,
        convert: Callable[[Json], T],
        consumer: Consumer[T],
        *,
        fields: str = "",
        labels: str = "",
        on_problem: Callable[[str], object] = lambda problem: None,
        silence: float = SILENCE,
    ) -> None:
        """`convert` keeps what is needed of each object, so that a long list is never in memory whole.

        `fields` and `labels` are selectors. `on_problem` is given each new value of `problem`.
        """
        self._api, self._path, self._convert, self._consumer = api, path, convert, consumer
        self._selectors = {"fieldSelector": fields, "labelSelector": labels}
        self._on_problem, self._silence = on_problem, silence
        self._name = path.rpartition("/")[2]
        self._version = ""  # The watch resumes from here. It is empty while a list is needed.
        self._stream: Stream | None = None
        self._stopping = threading.Event()
        self._backoff: Backoff[str] = Backoff(first=_FIRST_DELAY, jitter=0.5)
        self.synced = threading.Event()  # It is set for good once the consumer has had a list.
        self.error: ApiError | None = None  # This is the last attempt's error.
        self.problem = "connecting"  # It is empty while the consumer is up to date.

    def start(self) -> None:
        threading.Thread(target=self._run, name=f"watch {self._name}", daemon=True).start()

    def stop(self) -> None:
        """Does not wait for a request that is under way."""
        self._stopping.set()
        if stream := self._stream:
            stream.interrupt()

    def _run(self) -> None:
        delay = 0.0
        while not self._stopping.wait(delay):
            began, longest, pause = time.monotonic(), _LONGEST_DELAY, 0.0
            try:
                self._version = self._version or self._list()
                self._follow()
            except ApiError as error:
                if error.status == HTTPStatus.GONE:
                    log.debug("listing %s again: %s", self._name, error)
                    self._version = ""
                elif not self._stopping.is_set():
                    self._report(error, f"cannot watch {self._name}: {error}")
                    longest = _LONGEST_DELAY if error.transient else _LONGEST_DELAY_IF_REFUSED
                    pause = error.retry_after * random.uniform(1, 1.25)
            except Exception:
                log.exception("internal error in the watch of %s; listing again", self._name)
                self._version, longest = "", _LONGEST_DELAY_IF_REFUSED
                self._report(None, f"cannot watch {self._name}: an internal error; see the log")
            if time.monotonic() - began > _RESET_BACKOFF_AFTER:
                self._backoff.forget(self._path)
            delay = max(pause, self._backoff.failed(self._path, longest=longest))

    def _list(self) -> str:
        # resourceVersion=0 is not used, since a lagging API server's answer would undo an edit.
        items: list[T] = []
        for page in self._api.pages(self._path, **self._selectors):
            items += map(self._convert, page["items"] or ())
        if not self._stopping.is_set():
            self._consumer.listed(items)
            self.synced.set()
        return str(page["metadata"]["resourceVersion"])

    def _follow(self) -> None:
        """Leaves a version to resume from only if the server has shown that it still knows that version.

        After a restore of etcd, the server accepts a version from the lost history without an error. It then sends
        nothing, not even bookmarks, or only what follows. So an outage or a silent watch is followed by a list.
        """
        version, self._version = self._version, ""
        try:
            self._stream = self._api.stream(
                self._path,
                self._silence,
                watch="true",
                resourceVersion=version,
                allowWatchBookmarks="true",
                timeoutSeconds=random.randrange(_LIFETIME, _LIFETIME * 2),
                **self._selectors,
            )
        except ApiError as error:
            if error.status == HTTPStatus.TOO_MANY_REQUESTS or not error.transient:
                self._version = version  # The server is there, and a list would only add to its load.
            raise
        if self._stopping.is_set():
            self._stream.interrupt()
        self._report(None, "")
        for event in self._stream:
            kind, found = event["type"], event["object"]
            if self._stopping.is_set():
                return
            if kind == "ERROR":
                self._version = ""  # This is usually 410, for a version that is too old.
                raise ApiError(found.get("code", 0), found.get("message", "the watch failed"))
            if kind == "DELETED":
                self._consumer.deleted(self._convert(found))
            elif kind != "BOOKMARK":
                self._consumer.changed(self._convert(found))
            self._version = found["metadata"]["resourceVersion"]

    def _report(self, error: ApiError | None, problem: str) -> None:
        before, self.error = self.error, error
        if problem == self.problem:
            return
        if error and not (before and before.status == error.status):
            log.warning("%s; retrying with back-off", problem)
        elif before and not problem:
            log.info("watching %s again", self._name)
        self.problem = problem
        self._on_problem(problem)
