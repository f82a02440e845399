"""Parsing goresctrl's config file, with those of its checks that do not depend on the hardware.

Values are read as strictly as goresctrl reads them, because a file that it refuses has no schemata to reproduce.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from cachelet.policy import document
from cachelet.policy.fields import Field
from cachelet.policy.goresctrl import DEFAULT_CLASS
from cachelet.resctrl import masks
from cachelet.resctrl.schemata import UNLIMITED_MIBPS
from cachelet.tools.imports.scalars import Unquoted, is_number_or_boolean

T = TypeVar("T")

UNIFIED = "unified"
CDP_PARTS = ("code", "data")
PERCENT, MBPS = "%", "MBps"
PERCENTAGES = "percentages from 1 to 100, the lower first"

_CACHE_KEYS = {"L3": "l3Allocation", "L2": "l2Allocation"}
_BANDWIDTH_KEY = "mbAllocation"
_CACHE_FORMS = "a percentage (60%), a range (50-60%), a mask (0xf0) or bit numbers (0-3)"
_HIGHEST_BIT, _HIGHEST_ID = 63, 127
_HIGHEST_PERCENT = 127  # goresctrl reads a percentage of bandwidth into 7 bits, and has no other limit.


@dataclass(frozen=True)
class Share:
    """A cache value: a mask, or else the percentages `low` to `high`."""

    field: Field
    mask: int = 0
    low: int = 1
    high: int = 100
    is_range: bool = False

    @property
    def lacks_quotes(self) -> bool:
        return is_number_or_boolean(self.field)


Shares = Mapping[str, Share]  # by UNIFIED and, if given, CDP_PARTS


@dataclass(frozen=True)
class ById(Generic[T]):
    field: Field
    rest: T | None  # the value under `all`, or None for the whole resource
    named: tuple[tuple[frozenset[int], Field, T], ...] = ()

    def values(self) -> list[T]:
        return [value for value in (self.rest, *(value for _, _, value in self.named)) if value is not None]

    def at(self, domain: int) -> T | None:
        found = [(field, value) for ids, field, value in self.named if domain in ids]
        for field, _ in found[1:]:
            if field.value != found[0][0].value:
                raise field.error(f"{found[0][0].path} gives the id {domain} another value; name each id once")
        return found[0][1] if found else self.rest


@dataclass(frozen=True)
class Section:
    """A partition or a class."""

    name: str
    field: Field
    caches: Mapping[str, ById[Shares]]  # by level
    bandwidth: ById[Field] | None  # Each value is a list, from which the mount's unit selects one entry.
    denied: bool = False  # It is a class that a pod's annotations may not name.

    def allocations(self) -> dict[str, ById[Shares] | ById[Field]]:
        return {**self.caches, **({"MB": self.bandwidth} if self.bandwidth else {})}


@dataclass(frozen=True)
class RdtConfig:
    optional: frozenset[str]  # of L2, L3 and MB
    partitions: tuple[Section, ...]  # in name order
    classes: tuple[tuple[Section, Section], ...]  # each with its partition


def parse(config: Field, notes: list[str]) -> RdtConfig:
    root = _keys(config, "options", "partitions")
    options = _keys(root["options"], "l2", "l3", "mb")
    optional = frozenset(key.upper() for key, entry in options.items() if _flag(_keys(entry, "optional")["optional"]))
    partitions = []
    classes: dict[str, tuple[Section, Section]] = {}
    for name, entry in root["partitions"].entries().items():
        partition, class_entries = _partition(name, entry)
        partitions.append(partition)
        for class_name, class_entry in class_entries.entries().items():
            rdt_class = _class(class_name or DEFAULT_CLASS, class_entry, partition, notes)
            if rdt_class.name in classes:
                raise class_entry.error(
                    f"this class is also {classes[rdt_class.name][0].field.path}; names must be unique"
                )
            classes[rdt_class.name] = rdt_class, partition
    return RdtConfig(optional, tuple(sorted(partitions, key=lambda each: each.name)), tuple(classes.values()))


def _keys(field: Field, *known: str) -> dict[str, Field]:
    """`goresctrl_keys` has dealt with the others."""
    return field.any_case(*known)[0]


def _text(field: Field, what: str) -> str:
    """Keeps the spaces around the text, as goresctrl does."""
    if not isinstance(field.value, str):
        raise field.expected(what)
    return field.value


def _flag(field: Field) -> bool:
    if field and (not isinstance(field.value, Unquoted) or field.value.isdigit()):
        raise field.expected("true or false, without quotes")
    return bool(field) and field.boolean()


def _partition(name: str, field: Field) -> tuple[Section, Field]:
    """goresctrl takes an allocation that is null for an empty map, which gives the partition all of the resource."""
    entries = {
        key: {} if not entry and key.lower() != "classes" else entry.value for key, entry in field.entries().items()
    }
    return _section(name, Field(entries, field.path), "classes")


def _class(name: str, field: Field, partition: Section, notes: list[str]) -> Section:
    if name != DEFAULT_CLASS and (name in (".", "..") or "/" in name or "\n" in name):
        raise field.error("a class's name may not be . or .., nor hold a slash or a newline")
    rdt_class, kubernetes = _section(name, field, "kubernetes")
    for resource, allocation in rdt_class.allocations().items():
        if resource not in partition.allocations():
            raise allocation.field.error(f"its partition has no {resource} allocation; give the partition one")
    # The second flag guards an annotation of the CRI container, which cachelet never reads.
    flags = _keys(kubernetes, "denyPodAnnotation", "denyContainerAnnotation")
    denied, denied_to_containers = _flag(flags["denyPodAnnotation"]), _flag(flags["denyContainerAnnotation"])
    if denied and name == DEFAULT_CLASS:
        notes.append(f"{flags['denyPodAnnotation'].path}: not carried over; naming the default class is as naming none")
    elif denied and not denied_to_containers:
        notes.append(
            f"{field.path}: no pod may use it, as io.kubernetes.cri.rdt-class is not read; allow it in `namespaces`"
        )
    return replace(rdt_class, denied=denied)


def _section(name: str, field: Field, own_key: str) -> tuple[Section, Field]:
    """Also returns the entry under `own_key`."""
    given = _keys(field, *_CACHE_KEYS.values(), _BANDWIDTH_KEY, own_key)
    caches = {level: _by_id(given[key], _shares) for level, key in _CACHE_KEYS.items() if given[key]}
    lists = _by_id(given[_BANDWIDTH_KEY], _list) if given[_BANDWIDTH_KEY] else None
    return Section(name, field, caches, lists), given[own_key]


def _by_id(field: Field, parse: Callable[[Field], T]) -> ById[T]:
    if not isinstance(field.value, dict):
        return ById(field, parse(field))
    entries = field.entries()
    rest = parse(entries.pop("all")) if "all" in entries else None
    named = []
    for key, entry in entries.items():
        if not (ids := _numbers(key, _HIGHEST_ID)) and key:
            hint = "; put unified, code and data under `all`" if key in (UNIFIED, *CDP_PARTS) else ""
            raise entry.error(f"expected `all` or ids up to {_HIGHEST_ID}, such as 0,2,8-11{hint}")
        named.append((ids, entry, parse(entry)))
    return ById(field, rest, tuple(named))


def _numbers(text: str, highest: int) -> frozenset[int]:
    """Parses a list such as `0,2,8-11`. Returns an empty set if the text is not such a list."""
    numbers: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\+?([0-9]{1,10})(?:-\+?([0-9]{1,10}))?", part)
        if not match or int(match[2] or match[1]) > highest or (match[2] and int(match[2]) <= int(match[1])):
            return frozenset()
        numbers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return frozenset(numbers)


def _shares(field: Field) -> Shares:
    if not isinstance(field.value, dict):
        return {UNIFIED: _share(field)}
    given = {key: entry for key, entry in _keys(field, UNIFIED, *CDP_PARTS).items() if entry and entry.value != ""}
    if UNIFIED not in given:
        raise field[UNIFIED].error("is required")
    if len(given) == 2:
        raise field.error("code and data come together; give both or neither")
    return {key: _share(entry) for key, entry in given.items()}


def _share(field: Field) -> Share:
    text = _text(field, _CACHE_FORMS)
    if match := re.fullmatch(r"(?:([0-9]{1,3})-)?([0-9]{1,3})%", text):
        low, high = int(match[1] or 0), int(match[2])
        if not low <= high <= 100:
            raise field.expected(PERCENTAGES)
        return Share(field, low=max(1, low), high=high, is_range=bool(match[1]))
    if re.fullmatch(r"0x0*[0-9a-fA-F]{1,16}", text):
        mask = int(text, 16)
    elif is_number_or_boolean(field) and text.isdigit():
        raise field.error(f"{document.quote(text)} is ambiguous; write a percentage with %, or a bit number in quotes")
    elif bits := _numbers(text, _HIGHEST_BIT):
        mask = sum(1 << bit for bit in bits)
    else:
        raise field.expected(_CACHE_FORMS)
    if len(masks.runs(mask)) != 1:
        raise field.expected("one contiguous run of bits")
    return Share(field, mask)


def _list(field: Field) -> Field:
    if not isinstance(field.value, list):
        raise field.expected("a list, such as [50%] or [50%, 1000MBps]")
    for item in field.items():
        if isinstance(item.value, list | dict):
            raise item.expected("a value such as 50% or 1000MBps")
    return field


def in_unit(values: Field, unit: str) -> list[Field]:
    return [item for item in values.items() if isinstance(item.value, str) and item.value.endswith(unit)]


def bandwidth(values: Field, unit: str) -> int:
    """Returns the number of the list's first entry that has the unit."""
    if not (found := in_unit(values, unit)):
        mode = "with" if unit == MBPS else "without"
        raise values.error(f"has no value in {unit}, which a node mounted {mode} mba_MBps needs")
    digits, limit = str(found[0].value).removesuffix(unit), UNLIMITED_MIBPS if unit == MBPS else _HIGHEST_PERCENT
    if not re.fullmatch(r"[0-9]{1,10}", digits) or int(digits) > limit:
        raise found[0].expected(f"a whole number up to {limit}{unit}")
    return int(digits)
