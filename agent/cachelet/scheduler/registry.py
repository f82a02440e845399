"""Plugin types by name: the built-in ones, those of installed packages, and those that a program registers."""

from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points

from cachelet.errors import InputError
from cachelet.policy.document import nearest, quote
from cachelet.policy.fields import Field
from cachelet.scheduler.context import Context

Factory = Callable[[Field, Context], object]
"""Takes the `parameters` of the config's entry. Raises InputError if they are unusable."""

ENTRY_POINTS = "cachelet.scheduler.plugins"

_BUILT_IN = {
    "cache-capacity": "plugins.capacity:CacheCapacity",
    "shared-group": "plugins.capacity:SharedGroup",
    "spread-ways": "plugins.capacity:SpreadWays",
    "pack-ways": "plugins.capacity:PackWays",
    "autoscaler-protection": "plugins.autoscalers:AutoscalerProtection",
    "highest-score": "plugins.pickers:HighestScore",
    "random": "plugins.pickers:Random",
    "storage": "storage.plugin:Storage",
    "reservations": "reservations.plugin:Reservations",
}


class Registry:
    """A type's code is imported only when a config uses it."""

    def __init__(self) -> None:
        self._types: dict[str, list[EntryPoint | Factory]] = {
            name: [EntryPoint(name, f"cachelet.scheduler.{where}", ENTRY_POINTS)] for name, where in _BUILT_IN.items()
        }
        for entry in entry_points(group=ENTRY_POINTS):
            self._types.setdefault(entry.name, []).append(entry)

    def register(self, name: str, factory: Factory) -> None:
        if name in self._types:
            raise InputError(f"the plugin type {quote(name)} is registered already")
        self._types[name] = [factory]

    def factory(self, name: str) -> Factory:
        if name not in self._types:
            raise InputError(f"there is no plugin type {quote(name)}; {nearest(name, self._types)}")
        found, *duplicates = self._types[name]
        if not isinstance(found, EntryPoint):
            return found
        if duplicates:
            places = " and ".join(entry.value for entry in (found, *duplicates) if isinstance(entry, EntryPoint))
            raise InputError(f"the plugin type {quote(name)} is defined by both {places}; uninstall one")
        try:
            factory: Factory = found.load()
        except Exception as error:  # Importing runs third-party code.
            raise InputError(f"the plugin type {quote(name)} cannot be loaded from {found.value}: {error!r}") from error
        return factory
