"""What the agent's config means. `api/config.py` declares its keys, and docs/config.md describes them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from dataclasses import fields as dataclass_fields
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from cachelet.api.config import (
    DOMAIN_PATTERN,
    MAX_CLASS_NAME_BYTES,
    NAMESPACE_PATTERN,
    AgentConfig,
    OnFailure,
    Settings,
)
from cachelet.api.config import Mode as Mode
from cachelet.api.config import Monitoring as Monitoring
from cachelet.api.config import Sizes as Sizes
from cachelet.errors import InputError
from cachelet.policy import document, units
from cachelet.policy.document import Value
from cachelet.policy.fields import Field, FieldError
from cachelet.policy.guard import GuardConfig, parse_guard
from cachelet.policy.network import NO_LIMITS, Limits, parse_limits
from cachelet.policy.request import Key, Request, Setting
from cachelet.policy.selector import Selector, parse_selector
from cachelet.policy.shape import check_keys, keys_of, known_part, shape_of

API_VERSION = "cachelet.io/v1alpha1"
KIND = "AgentConfig"


@dataclass(frozen=True)
class NamespaceRule:
    patterns: tuple[str, ...] = ()
    classes: frozenset[str] | None = None  # None allows every class.
    ceiling: Request = ()
    exclusive: bool = False
    network: Limits = NO_LIMITS  # This is the network's part of the ceiling.

    def allows(self, class_name: str) -> bool:
        return self.classes is None or class_name in self.classes


_UNRESTRICTED = NamespaceRule(exclusive=True)


@dataclass(frozen=True, eq=False)
class Config:
    """Two configs are equal only if nothing that reads one, a hook or the scheduler included, could tell them apart."""

    classes: Mapping[str, Request] = field(default_factory=dict)
    networks: Mapping[str, Limits] = field(default_factory=dict)  # Only classes with `network` are here.
    qos: Mapping[str, str] = field(default_factory=dict)
    default: Request = ()
    exclusive_max: units.Size | None = None
    sizes: Sizes = Sizes.FROM_LOWEST_WAY
    bandwidth_capacity: units.Rate | None = None
    namespaces: tuple[NamespaceRule, ...] = ()
    monitoring: Monitoring = Monitoring.ALL
    mode: Mode = Mode.ENFORCE
    mode_pending: bool = False  # The mode depends on labels that are not known yet: neither set nor lift a limit.
    fail: bool = False  # Containers may be refused, which they never are under Observe.
    goresctrl_annotations: bool = False
    guard: GuardConfig | None = None  # It does not run under Observe, but decides which pods would share a group.
    disabled_hooks: frozenset[str] = frozenset()
    nodes: tuple[tuple[Selector, "Config"], ...] = ()
    document: Mapping[str, Value] = field(default_factory=dict)  # These are the settings as typed, without `nodes`.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self._compared == other._compared

    @cached_property
    def _compared(self) -> tuple[object, ...]:
        """Maps are equal in any order, but the order of the classes decides which of them get a slot."""
        values = [getattr(self, each.name) for each in dataclass_fields(self)]
        return *values, list(self.classes), json.dumps(self.document)

    @cached_property
    def classes_in_rules(self) -> frozenset[str]:
        return frozenset(name for rule in self.namespaces for name in rule.classes or ())

    @property
    def observing(self) -> bool:
        return self.mode is Mode.OBSERVE

    def for_node(self, labels: Mapping[str, str]) -> "Config":
        return next((config for selector, config in self.nodes if selector.matches(labels)), replace(self, nodes=()))

    def for_labels(self, labels: Mapping[str, str] | None) -> "Config":
        """As `for_node`, but None stands for labels that are not known yet. A node that may observe then does."""
        config = self.for_node(labels or {})
        if labels is None and any(other.mode is not self.mode for _, other in self.nodes):
            return replace(config, mode=Mode.OBSERVE, mode_pending=True, fail=False)
        return config

    def rule_for(self, namespace: str) -> NamespaceRule:
        matching = (rule for rule in self.namespaces if any(fnmatchcase(namespace, glob) for glob in rule.patterns))
        return next(matching, _UNRESTRICTED)


def load_config(path: Path | None) -> Config:
    return Config() if path is None else parse_text(document.read_file(path), document.name_of(path))


def parse_text(text: str, name: str = "config") -> Config:
    try:
        return parse_config(document.load_one(text))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def parse_peer_config(text: str) -> Config:
    """Reads the config that an agent has published. A newer agent's may have keys and choices that are ignored here."""
    try:
        return parse_config(known_part(document.load_one(text), shape_of(Settings)))
    except InputError as error:
        raise InputError(f"config: {error}") from None


def parse_config(value: Value) -> Config:
    root = Field(value)
    for key, wanted in (("kind", KIND), ("apiVersion", API_VERSION)):
        if root[key] and root[key].text() != wanted:
            raise root[key].expected(wanted)
    check_keys(root, shape_of(AgentConfig))
    fields = {key: root[key] for key in keys_of(Settings)}
    base = _config(fields, Config())
    return replace(base, nodes=tuple(_node_override(entry, fields, base) for entry in root["nodes"].items()))


def _node_override(entry: Field, fields: dict[str, Field], base: Config) -> tuple[Selector, Config]:
    own = entry.entries()
    if not own.pop("selector", None):
        raise entry["selector"].error("is required; write {} to match every node")
    selector = parse_selector(entry["selector"])
    try:
        return selector, _config(fields | own, base)
    except FieldError as error:
        # A key outside the entry can be wrong only together with it, as when `qos` names a class that it removes.
        raise error if error.path.startswith(entry.path) else InputError(f"with {entry.path}: {error}") from None


def _config(fields: Mapping[str, Field], base: Config) -> Config:
    """What is unchanged from `base` is not parsed again, or each entry of `nodes` would cost as much as the file."""
    same = {key for key, entry in fields.items() if entry.value is base.document.get(key)}
    classes = base.classes if "classes" in same else _classes(fields["classes"])
    if "namespaces" in same and all(name in classes for name in base.classes_in_rules):
        namespaces = base.namespaces
    else:
        namespaces = tuple(_namespace_rule(item, classes) for item in fields["namespaces"].items())
    exclusive, capacity = fields["exclusive"], fields["bandwidthCapacity"]
    monitoring, on_failure = fields["monitoring"], fields["onFailure"]
    hooks, goresctrl = fields["hooks"].entries(), fields["goresctrlAnnotations"]
    mode = fields["mode"].member_of(Mode) if fields["mode"] else Mode.ENFORCE
    networks = base.networks if "classes" in same else _networks(fields["classes"])

    def class_with_group(entry: Field) -> str:
        if not classes[name := _known_class(entry, classes)] and name in networks:
            raise entry.error(f"{document.quote(name)} has only network limits, and so no control group")
        return name

    guard = parse_guard(fields["guard"], class_with_group) if fields["guard"] else None
    return Config(
        classes=classes,
        networks=networks,
        qos={name: _known_class(entry, classes) for name, entry in fields["qos"].entries().items() if entry},
        default=base.default if "default" in same else parse_allocation(fields["default"]),
        exclusive_max=exclusive["max"].parsed(units.parse_size, "a size, such as 50%") if exclusive else None,
        sizes=fields["sizes"].member_of(Sizes) if fields["sizes"] else Sizes.FROM_LOWEST_WAY,
        bandwidth_capacity=capacity.parsed(units.parse_rate) if capacity else None,
        namespaces=namespaces,
        monitoring=monitoring.member_of(Monitoring) if monitoring else Monitoring.ALL,
        mode=mode,
        fail=bool(on_failure) and on_failure.member_of(OnFailure) is OnFailure.FAIL and mode is Mode.ENFORCE,
        goresctrl_annotations=bool(goresctrl) and goresctrl.boolean(),
        guard=guard,
        disabled_hooks=frozenset(name for name, switch in hooks.items() if switch and not switch.boolean()),
        document={key: entry.value for key, entry in fields.items() if entry},
    )


def _classes(entries: Field) -> dict[str, Request]:
    return {_class_name(name, entry): parse_allocation(entry) for name, entry in entries.entries().items()}


def _networks(classes: Field) -> dict[str, Limits]:
    return {name: parse_limits(entry["network"]) for name, entry in classes.entries().items() if entry["network"]}


def is_class_name(name: str) -> bool:
    fits = name.isprintable() and 0 < len(name.encode()) <= MAX_CLASS_NAME_BYTES
    return fits and "/" not in name and name == name.strip()


def _class_name(name: str, entry: Field) -> str:
    if not is_class_name(name):
        raise entry.error(
            f"a class's name becomes a folder's: use 1 to {MAX_CLASS_NAME_BYTES} printable characters, "
            "with no slash and no space at either end"
        )
    return name


def _known_class(entry: Field, classes: Mapping[str, Request]) -> str:
    name = entry.text("a class's name")
    if name not in classes:
        raise entry.error(f"there is no class {document.quote(name)}; {document.nearest(name, classes)}")
    return name


def _namespace_rule(entry: Field, classes: Mapping[str, Request]) -> NamespaceRule:
    patterns = tuple(item.text("a namespace or a pattern") for item in entry["match"].items())
    if not patterns:
        raise entry["match"].error('is required: a list of namespaces or patterns, such as ["ci-*"]')
    for pattern in patterns:
        # A pattern that can match nothing would leave its namespaces without their ceiling, silently.
        if not re.fullmatch(NAMESPACE_PATTERN, pattern):
            raise entry["match"].error(
                f"{document.quote(pattern)} can match no namespace; use lower-case letters, digits, '-', and "
                "the wildcards * and ?, with one pattern in each item of the list"
            )
    allowed = entry["classes"]
    return NamespaceRule(
        patterns=patterns,
        classes=frozenset(_known_class(item, classes) for item in allowed.items()) if allowed else None,
        ceiling=parse_allocation(entry["ceiling"]),
        network=parse_limits(entry["ceiling"]["network"]),
        exclusive=bool(entry["exclusive"]) and entry["exclusive"].boolean(),
    )


def parse_allocation(entry: Field) -> Request:
    return tuple(setting for key in Key for setting in _settings(key, entry[key]))


def _settings(key: Key, entry: Field) -> list[Setting]:
    by_domain: dict[int | None, Field] = {}
    for name, item in (entry.entries() if isinstance(entry.value, dict) else {"all": entry}).items():
        if not re.fullmatch(DOMAIN_PATTERN, name):
            raise item.error("expected `all` or a domain's id, such as 0")
        domain = None if name == "all" else int(name)
        if domain in by_domain:
            raise item.error(f"domain {domain} is given twice")
        by_domain[domain] = item
    return [Setting(key, _amount(key, item), item.path, domain) for domain, item in by_domain.items() if item]


def _amount(key: Key, item: Field) -> units.CacheAmount | units.BandwidthAmount:
    if key is Key.BANDWIDTH:
        return item.parsed(units.parse_bandwidth, units.BANDWIDTH_FORMS)
    return item.parsed(units.parse_cache, units.CACHE_FORMS)
