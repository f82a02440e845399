"""The pods that compete with one pod for its cache ways or its socket's memory, as `neighbours -o json` prints them.

A figure that is not known has no key, and is never 0.
"""

from msgspec import UNSET, field

from cachelet.api.document import Document
from cachelet.api.usage import Figure


class Neighbour(Document, frozen=True, kw_only=True):
    pod: str  # NAMESPACE/NAME
    state: str = ""
    class_name: str = field(name="class", default="")
    shared_ways: dict[int, str] = {}  # the L3 ways that both pods may fill, as a mask for each domain
    occupancy_bytes: Figure = UNSET  # all that it holds on those domains, as no counter tells the ways apart
    bytes_per_second: Figure = UNSET  # its memory traffic on the pod's sockets
    unmonitored: str = ""  # why it is not measured


class Neighbours(Document, frozen=True, kw_only=True):
    pod: str
    simulated: str = ""
    domains: tuple[int, ...] = ()  # the L3 domains that the pod runs on, or all if that is not known
    memory_domains: tuple[int, ...] = ()  # those, and the others of their sockets
    neighbours: tuple[Neighbour, ...] = ()  # the worst first, and the unmeasured last

    @property
    def worst(self) -> Neighbour | None:
        """None if no neighbour is known to use anything."""
        return next((each for each in self.neighbours if each.bytes_per_second or each.occupancy_bytes), None)
