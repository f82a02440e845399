"""A watched collection, cached as a dict. A resync, or an edit of a field that is not kept, is no change."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from cachelet.kube.api import Json
from cachelet.kube.watch import Watch
from cachelet.scheduler.context import Context
from cachelet.scheduler.storage.source import State

T = TypeVar("T")


class Informer(Generic[T]):
    """`items` changes, and both callbacks run, under the cluster's lock."""

    def __init__(
        self,
        context: Context,
        path: str,
        read: Callable[[Json], tuple[str, T]],
        on_change: Callable[[str, T | None, T | None], None],
        on_state: Callable[[], None],
    ) -> None:
        """`read` gives an object's key and what to keep. `on_change` gets the key and the values before and after."""
        self._api, self._lock, self._path, self._read = context.api, context.cluster.lock, path, read
        self._on_change, self._on_state = on_change, on_state
        self._watch: Watch[tuple[str, T]] | None = None
        self.items: dict[str, T] = {}
        self.state = State.OFF
        self.problem = ""

    def start(self) -> None:
        """Does nothing while it runs."""
        with self._lock:
            if self._watch is None:
                self.state = State.LOADING
                self._watch = Watch(self._api, self._path, self._read, self, on_problem=self._set_problem)
                self._watch.start()

    def stop(self) -> None:
        if watch := self._watch:
            watch.stop()

    def reset(self) -> None:
        """Stop and forget. It may be started again."""
        with self._lock:
            self.stop()
            self._watch, self.state, self.problem = None, State.OFF, ""
            self.listed([])

    def listed(self, items: list[tuple[str, T]]) -> None:
        found = dict(items)
        with self._lock:
            for key in self.items.keys() | found.keys():
                self._store(key, found.get(key))

    def changed(self, item: tuple[str, T]) -> None:
        with self._lock:
            self._store(*item)

    def deleted(self, item: tuple[str, T]) -> None:
        with self._lock:
            self._store(item[0], None)

    def _store(self, key: str, value: T | None) -> None:
        if (before := self.items.get(key)) == value:
            return
        if value is None:
            del self.items[key]
        else:
            self.items[key] = value
        self._on_change(key, before, value)

    def _set_problem(self, problem: str) -> None:
        with self._lock:
            if self._watch:
                self.state, self.problem = State.FAILING if problem else State.UP, problem
                self._on_state()


def combined_state(informers: Iterable[Informer[Any]]) -> tuple[State, str]:
    """The state of several informers together, and the problem of one that is failing."""
    problems = {informer.state: informer.problem for informer in informers}
    state = next((state for state in (State.FAILING, State.LOADING, State.UP) if state in problems), State.OFF)
    return state, problems.get(state, "")
