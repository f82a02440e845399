"""A profile: the plugins at each extension point, in order."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import cachelet.scheduler.plugin as points
from cachelet.errors import InputError

_POINTS: Mapping[type, str] = {
    points.PreScheduler: "pre_schedule",
    points.Filter: "filter",
    points.Scorer: "score",
    points.Picker: "pick",
    points.Resizer: "resize",
    points.PreBinder: "pre_bind",
    points.PostBinder: "post_bind",
    points.ErrorHandler: "handle_error",
    points.PostErrorHandler: "after_error",
}


def name_of(plugin: object) -> str:
    return type(plugin.plugin if isinstance(plugin, Weighted) else plugin).__name__


@dataclass(frozen=True)
class Weighted:
    """A scorer with its weight in one profile."""

    plugin: points.Scorer
    weight: float

    def __post_init__(self) -> None:
        if not isinstance(self.plugin, points.Scorer):
            raise InputError(f"{name_of(self.plugin)} has no `score` method, so it takes no weight")
        if not 0 <= self.weight < math.inf:
            raise InputError(f"{name_of(self.plugin)}: a weight is a number from 0 up, not {self.weight}")


class Profile:
    """Starts empty. Every method returns the profile, or raises InputError and changes nothing."""

    def __init__(self) -> None:
        self._at: dict[type, tuple[Any, ...]] = dict.fromkeys(_POINTS, ())

    def at(self, point: type) -> tuple[Any, ...]:
        """The plugins of one point. Scorers come as `Weighted`."""
        return self._at[point]

    def add_plugins(self, *plugins: object) -> Self:
        """Append each plugin to every point that it implements."""
        lists = dict(self._at)
        for given in plugins:
            plugin = given.plugin if isinstance(given, Weighted) else given
            implemented = [point for point in _POINTS if isinstance(plugin, point)]
            if not implemented:
                methods = ", ".join(_POINTS.values())
                raise InputError(f"{name_of(plugin)} implements no extension point; it needs one of {methods}")
            for point in implemented:
                lists[point] = _checked(point, (*lists[point], given if point is points.Scorer else plugin))
        self._at = lists
        return self

    def _with(self, point: type, plugins: Sequence[object]) -> Self:
        self._at[point] = _checked(point, plugins)
        return self

    def with_pre_schedulers(self, *plugins: points.PreScheduler) -> Self:
        return self._with(points.PreScheduler, plugins)

    def with_filters(self, *plugins: points.Filter) -> Self:
        return self._with(points.Filter, plugins)

    def with_scorers(self, *plugins: Weighted) -> Self:
        return self._with(points.Scorer, plugins)

    def with_picker(self, plugin: points.Picker) -> Self:
        return self._with(points.Picker, [plugin])

    def with_resizers(self, *plugins: points.Resizer) -> Self:
        return self._with(points.Resizer, plugins)

    def with_pre_binders(self, *plugins: points.PreBinder) -> Self:
        return self._with(points.PreBinder, plugins)

    def with_post_binders(self, *plugins: points.PostBinder) -> Self:
        return self._with(points.PostBinder, plugins)

    def with_error_handlers(self, *plugins: points.ErrorHandler) -> Self:
        return self._with(points.ErrorHandler, plugins)

    def with_post_error_handlers(self, *plugins: points.PostErrorHandler) -> Self:
        return self._with(points.PostErrorHandler, plugins)


def _checked(point: type, entries: Sequence[object]) -> tuple[object, ...]:
    seen: list[object] = []
    for entry in entries:
        plugin = entry
        if point is points.Scorer and isinstance(entry, Weighted):
            plugin = entry.plugin
        elif point is points.Scorer:
            raise InputError(f"{name_of(entry)} is a scorer, so it needs a weight: wrap it as Weighted(plugin, 1)")
        if isinstance(plugin, type):
            raise InputError(f"{plugin.__name__} is a class; give an instance of it")
        if not isinstance(plugin, point):
            raise InputError(f"{name_of(plugin)} has no `{_POINTS[point]}` method")
        if any(plugin is other for other in seen):
            raise InputError(f"{name_of(plugin)} is given twice for `{_POINTS[point]}`")
        seen.append(plugin)
    if point is points.Picker and len(entries) > 1:
        raise InputError(f"a profile has one picker, and {name_of(entries[1])} would be the second")
    return tuple(entries)
