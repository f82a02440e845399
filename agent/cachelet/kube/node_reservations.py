"""The agent's watch of the CacheReservations that are placed on its node."""

from collections.abc import Callable
from http import HTTPStatus

from cachelet.kube.api import Api
from cachelet.kube.reservations import COLLECTION, CacheReservation, by_age, read_reservation
from cachelet.kube.watch import Watch
from cachelet.planner.reservation import Reservation


class NodeReservations:
    def __init__(
        self, api: Api, node: str, on_change: Callable[[list[Reservation]], object], on_problem: Callable[[str], object]
    ) -> None:
        self._on_change, self._on_problem = on_change, on_problem
        self._known: dict[str, CacheReservation] = {}
        self._held: list[Reservation] | None = None
        selector = f"status.nodeName={node}"
        self.watch = Watch(api, COLLECTION, read_reservation, self, fields=selector, on_problem=self._watch_changed)

    def listed(self, items: list[CacheReservation]) -> None:
        self._known = {item.uid: item for item in items}
        self._report()

    def changed(self, item: CacheReservation) -> None:
        self._known[item.uid] = item
        self._report()

    def deleted(self, item: CacheReservation) -> None:
        self._known.pop(item.uid, None)
        self._report()

    def _watch_changed(self, problem: str) -> None:
        """Without the CRD there are none. On any other failure the reserved groups stay as they are."""
        self._on_problem(problem)
        if self.watch.error and self.watch.error.status == HTTPStatus.NOT_FOUND:
            self.listed([])

    def _report(self) -> None:
        held = [found for item in sorted(self._known.values(), key=by_age) if (found := item.held())]
        if held != self._held:
            self._held = held
            self._on_change(held)
