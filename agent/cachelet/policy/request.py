"""A request: amounts of cache and bandwidth that mean the same on any hardware."""

from dataclasses import dataclass
from enum import StrEnum

from cachelet.policy.units import BandwidthAmount, CacheAmount


class Key(StrEnum):
    CACHE = "cache"
    CODE = "code"
    DATA = "data"
    L2 = "l2"
    L2_CODE = "l2Code"
    L2_DATA = "l2Data"
    BANDWIDTH = "bandwidth"

    @property
    def line(self) -> str:
        """The name of the schemata line that this key sets."""
        return _LINES[self]

    @property
    def resource(self) -> str:
        """L3, L2 or MB."""
        return self.line[:2]


_LINES = dict(zip(Key, ("L3", "L3CODE", "L3DATA", "L2", "L2CODE", "L2DATA", "MB"), strict=True))


@dataclass(frozen=True)
class Setting:
    key: Key
    amount: CacheAmount | BandwidthAmount
    origin: str  # The annotation or config key that it was read from.
    domain: int | None = None  # None means every domain that has no setting of its own.


Request = tuple[Setting, ...]


def override(base: Request, over: Request) -> Request:
    """`over` replaces each resource that it mentions, with all its domains and both CDP halves."""
    replaced = {setting.key.resource for setting in over}
    return (*(setting for setting in base if setting.key.resource not in replaced), *over)


def setting_for(request: Request, line: str, domain: int) -> Setting | None:
    """The setting that decides one value of the schemata.

    A CDP half takes precedence over the whole cache, then a domain over `all`, and then a later setting.
    """
    candidates = [s for s in reversed(request) if line.startswith(s.key.line) and s.domain in (domain, None)]
    return max(candidates, key=lambda s: (s.key.line == line, s.domain is not None), default=None)
