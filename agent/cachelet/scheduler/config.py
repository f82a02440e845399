"""The scheduler's config file: plugin instances, and the named profiles that use them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cachelet.errors import InputError
from cachelet.policy import document
from cachelet.policy.config import API_VERSION
from cachelet.policy.document import nearest, quote
from cachelet.policy.fields import Field
from cachelet.scheduler.context import Context
from cachelet.scheduler.engine import DEFAULT_PROFILE
from cachelet.scheduler.plugin import Filter, Scorer
from cachelet.scheduler.plugins.capacity import CacheCapacity
from cachelet.scheduler.profile import Profile, Weighted
from cachelet.scheduler.registry import Registry

log = logging.getLogger(__name__)

KIND = "SchedulerConfig"

_MAX_WEIGHT = 1000
# `reservations` is the last filter, as it chooses for an owner among the nodes that all the others left.
_DEFAULT_PLUGINS = {
    "cache-capacity": 0,
    "storage": 2,
    "reservations": 0,
    "shared-group": 1,
    "highest-score": 0,
    "autoscaler-protection": 0,
}


def load_profiles(path: Path | None, registry: Registry, context: Context) -> dict[str, Profile]:
    if path is None:
        return build_profiles(Field(None), registry, context)
    text = document.read_file(path)
    try:
        return build_profiles(Field(document.load_one(text)), registry, context)
    except InputError as error:
        raise InputError(f"{document.name_of(path)}: {error}") from error


def build_profiles(root: Field, registry: Registry, context: Context) -> dict[str, Profile]:
    for key, expected in (("kind", KIND), ("apiVersion", API_VERSION)):
        if root[key] and root[key].text() != expected:
            raise root[key].expected(expected)
    root.only("apiVersion", "kind", "plugins", "profiles")
    plugins: dict[str, object] = {}
    for entry in root["plugins"].items():
        entry.only("type", "name", "parameters")
        kind = entry["type"].text("a plugin type")
        name = entry["name"].text() if entry["name"] else kind
        if name in plugins:
            raise entry.error(f"there is a plugin named {quote(name)} already; give this one a `name`")
        with _errors_located_at(entry["type"]):
            factory = registry.factory(kind)
        try:
            plugins[name] = factory(entry["parameters"], context)
        except InputError:
            raise
        except Exception as error:
            raise entry.error(f"the plugin {quote(kind)} failed to start: {error!r}") from error
    profiles: dict[str, Profile] = {}
    used: set[str] = set()
    for entry in root["profiles"].items():
        name = entry.only("name", "plugins")["name"].text("a profile's name")
        if name in profiles:
            raise entry["name"].error(f"there is a profile named {quote(name)} already")
        profiles[name] = _profile(entry["plugins"], plugins)
        used.update(reference["pluginRef"].text() for reference in entry["plugins"].items())
        if not any(isinstance(plugin, CacheCapacity) for plugin in profiles[name].at(Filter)):
            log.warning("the profile %s lacks `cache-capacity`, so its pods can land on a full node", quote(name))
    if DEFAULT_PROFILE not in profiles:
        profiles[DEFAULT_PROFILE] = _default_profile(plugins, registry, context)
        used.update(_DEFAULT_PLUGINS)
    for name in sorted(plugins.keys() - used):
        log.warning("no profile uses the plugin %s; add `pluginRef: %s` to one", quote(name), name)
    return profiles


def _profile(references: Field, plugins: dict[str, object]) -> Profile:
    profile = Profile()
    for entry in references.items():
        name = entry.only("pluginRef", "weight")["pluginRef"].text("a plugin's name")
        if name not in plugins:
            raise entry["pluginRef"].error(f"`plugins` has none named {quote(name)}; {nearest(name, plugins)}")
        plugin, weight = plugins[name], entry["weight"].integer() if entry["weight"] else 1
        if not 0 <= weight <= _MAX_WEIGHT:
            raise entry["weight"].expected(f"a whole number from 0 to {_MAX_WEIGHT}")
        if entry["weight"] and not isinstance(plugin, Scorer):
            raise entry["weight"].error(f"{quote(name)} does not score, so it takes no weight")
        with _errors_located_at(entry):
            profile.add_plugins(Weighted(plugin, weight) if isinstance(plugin, Scorer) else plugin)
    return profile


def _default_profile(plugins: dict[str, object], registry: Registry, context: Context) -> Profile:
    """It uses the config's plugin of the same name if there is one, so that parameters need no profile."""
    profile = Profile()
    for name, weight in _DEFAULT_PLUGINS.items():
        plugin = plugins[name] if name in plugins else registry.factory(name)(Field(None), context)
        profile.add_plugins(Weighted(plugin, weight) if isinstance(plugin, Scorer) else plugin)
    return profile


@contextmanager
def _errors_located_at(entry: Field) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise entry.error(str(error)) from error
