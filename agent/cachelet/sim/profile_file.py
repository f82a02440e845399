"""Reads and writes a profile's file, which people edit. Its keys are the fields of `machine.Profile`, in camel case."""

import re
from collections.abc import Callable, Iterable
from dataclasses import MISSING, fields, is_dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import msgspec

from cachelet.api.profile import HardwareProfile
from cachelet.errors import InputError
from cachelet.policy.document import load_one, name_of, quote, read_file
from cachelet.policy.fields import Field
from cachelet.resctrl.topology import parse_cpus, spell_ids
from cachelet.sim.machine import (
    CACHE_SIZES,
    DOMAIN_IDS,
    Bandwidth,
    Cache,
    ExistingGroup,
    Monitoring,
    OneOf,
    Origin,
    Profile,
    Range,
    Syntax,
)

API_VERSION, KIND = "cachelet.io/v1alpha1", "HardwareProfile"
_MAX_DOMAINS = 1024

T = TypeVar("T")


def read_profile(path: Path) -> Profile:
    text = read_file(path)
    try:
        return parse_profile(text, path.stem)
    except InputError as error:
        raise InputError(f"{name_of(path)}: {error}") from None


def parse_profile(text: str, name: str) -> Profile:
    top = Field(load_one(text))
    if not isinstance(top.value, dict) or not top["kind"]:
        raise InputError(f"not a profile, which has `kind: {KIND}`; make one with `cachelet sim capture`")
    top["kind"].choice([KIND])
    top["apiVersion"].choice([API_VERSION])
    body = Field({key: value for key, value in top.value.items() if key not in ("apiVersion", "kind")})
    profile = _build(Profile, body, name=name, description="", origin=Origin.MODELLED)
    _check(profile, body)
    return profile


def _build(kind: type[T], field: Field, **defaults: object) -> T:
    declared = fields(kind)  # type: ignore[arg-type]
    field.only(*(_key(each.name) for each in declared))
    given = {each.name: _read(each.type, entry) for each in declared if (entry := field[_key(each.name)])}
    values = defaults | given
    for each in declared:
        if each.default is MISSING and each.name not in values:
            raise field[_key(each.name)].error("this key is required")
    return kind(**values)


def _read(annotation: Any, field: Field) -> object:
    """Reads a value as its annotation in `machine` describes it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _read_constrained(arguments[1], field)
    if origin is tuple:
        return tuple(_read(arguments[0], item) for item in field.items())
    if origin in (Union, UnionType):  # The other member is None, which the file expresses by leaving the key out.
        return _read(arguments[0], field)
    if issubclass(annotation, StrEnum):
        return annotation(field.choice(list(annotation)))
    return _READERS[annotation](field)


def _read_constrained(constraint: Range | OneOf | Syntax, field: Field) -> object:
    match constraint:
        case Range():
            return _number(constraint, field)
        case OneOf():
            return field.choice(constraint.choices)
        case Syntax():
            return _READERS[constraint](field)


def _check(profile: Profile, top: Field) -> None:
    if not (profile.l3 or profile.l2 or profile.mb or profile.monitoring):
        raise InputError("the machine has nothing; give at least one of l3, l2, mb and monitoring")
    if profile.l2 and profile.l2.cpus:
        raise top["l2"]["cpus"].error("only l3 has this key")
    if profile.l3 and (highest := max((max(cpus) for _, cpus in profile.l3.cpus), default=0)) >= profile.cpus:
        raise top["l3"]["cpus"].error(f"there is no CPU {highest} on a machine with `cpus: {profile.cpus}`")
    if profile.mb and profile.mb.name != "MB":
        raise top["mb"]["name"].error("this line is always MB; put others under otherLines")
    taken = {"MB", "L3_MON", *(level + half for level in ("L2", "L3") for half in ("", "CODE", "DATA"))}
    for line, field in zip(profile.other_lines, top["otherLines"].items(), strict=True):
        if line.name in taken:
            raise field["name"].error(f"{line.name} is taken; give the line a name of its own, such as SMBA")
        taken.add(line.name)
    for option, key, cache in ("cdp", "l3", profile.l3), ("cdpl2", "l2", profile.l2):
        if option in profile.options and not (cache and cache.cdp):
            raise top["options"].error(f"{option} needs `cdp: true` under {key}")
    if "mba_MBps" in profile.options and not profile.mb:
        raise top["options"].error("mba_MBps needs mb")


def _cache(field: Field) -> Cache:
    cache = _build(Cache, field)
    if cache.min_cbm_bits > cache.ways:
        raise field["minCbmBits"].expected(f"at most the {cache.ways} ways")
    if cache.shareable_bits > cache.full:
        raise field["shareableBits"].expected(f"a mask within {cache.full:#x}")
    if cache.size_bytes < cache.ways:
        raise field["sizeBytes"].expected("the bytes of one domain, such as 33554432")
    if cache.cdp and cache.closids < 2:
        raise field["closids"].expected("at least 2, as CDP halves them")
    if unknown := dict(cache.other_sizes).keys() - set(cache.domains):
        raise field["otherSizes"].error(f"{min(unknown)} is not one of the domains")
    if cache.cpus and tuple(domain for domain, _ in cache.cpus) != cache.domains:
        raise field["cpus"].error("give the CPUs of each id in `domains` once, or leave this key out")
    return cache


def _bandwidth(field: Field) -> Bandwidth:
    line = _build(Bandwidth, field)
    for key, number in ("minimum", line.minimum), ("step", line.step), ("initial", line.initial or 0):
        if number > line.maximum:
            raise field[key].error(f"{number} is above the maximum, {line.maximum}")
    return line


def _key(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def _number(allowed: Range, field: Field) -> int:
    if not allowed.low <= field.integer() <= allowed.high:
        raise field.expected(f"a number from {allowed.low} to {allowed.high}")
    return field.integer()


def _sizes(field: Field) -> tuple[tuple[int, int], ...]:
    entries = field.entries().items()
    return tuple((_number(DOMAIN_IDS, Field(key, size.path)), _number(CACHE_SIZES, size)) for key, size in entries)


def _cpus(field: Field) -> tuple[tuple[int, frozenset[int]], ...]:
    domains, seen = [], set[int]()
    for key, entry in field.entries().items():
        try:
            cpus = parse_cpus(entry.text("a list of CPUs, such as 0-7,64-71"))
        except ValueError:
            cpus = frozenset()
        if not cpus:
            raise entry.expected("a list of CPUs, such as 0-7,64-71")
        if twice := seen & cpus:
            raise entry.error(f"CPU {min(twice)} is in another domain too")
        seen |= cpus
        domains.append((_number(DOMAIN_IDS, Field(key, entry.path)), cpus))
    return tuple(sorted(domains))


def _domains(field: Field) -> tuple[int, ...]:
    ids = [_number(DOMAIN_IDS, item) for item in field.items()]
    if not 1 <= len(ids) <= _MAX_DOMAINS:
        raise field.error(f"expected 1 to {_MAX_DOMAINS} domain ids, found {len(ids)}")
    if len(set(ids)) < len(ids):
        raise field.error(f"domain {max(ids, key=ids.count)} is given twice")
    return tuple(sorted(ids))


def _mask(field: Field) -> int:
    """Without `0x`, `600` could be the kernel's hex or a YAML tool's decimal."""
    if not re.fullmatch(r"0|0[xX][0-9a-fA-F]{1,16}", text := field.text("a mask such as 0x600")):
        raise field.expected("a hex mask that starts with 0x, such as 0x600")
    return int(text, 16)


def _group_name(field: Field) -> str:
    if not re.fullmatch(r"/|[^/\n\0]{1,255}", text := field.text()):
        raise field.error(f"{quote(text)} is neither a folder's name, nor / for the default group")
    return text


def _identifier(field: Field) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_]{1,64}", text := field.text()):
        raise field.error(f"{quote(text)} is not a name of letters, digits and underscores")
    return text


_READERS: dict[type | Syntax, Callable[[Field], object]] = {
    str: Field.text,
    bool: Field.boolean,
    Cache: _cache,
    Bandwidth: _bandwidth,
    ExistingGroup: partial(_build, ExistingGroup),
    Monitoring: partial(_build, Monitoring),
    Syntax.CPUS_BY_DOMAIN: _cpus,
    Syntax.DOMAINS: _domains,
    Syntax.DOMAINS_OR_EMPTY: lambda field: _domains(field) if field.value else (),
    Syntax.GROUP_NAME: _group_name,
    Syntax.HEX_MASK: _mask,
    Syntax.IDENTIFIER: _identifier,
    Syntax.SIZES_BY_DOMAIN: _sizes,
}


def document_of(profile: Profile) -> HardwareProfile:
    return msgspec.convert({"apiVersion": API_VERSION, "kind": KIND, **_plain(profile)}, HardwareProfile)


def render_profile(profile: Profile) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        """Keeps a list of ids on one line."""

    def sequence(dumper: Dumper, items: tuple[object, ...]) -> yaml.Node:
        flat = not any(isinstance(item, dict) for item in items)
        return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=flat)

    Dumper.add_representer(tuple, sequence)
    return yaml.dump(msgspec.to_builtins(document_of(profile)), Dumper=Dumper, sort_keys=False, width=120)


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Iterable):
        return [_plain(item) for item in value]
    if not is_dataclass(value):
        return value
    formats: dict[str, Callable[[Any], object]] = {"shareable_bits": hex, "other_sizes": dict}
    if isinstance(value, Cache):
        formats["cpus"] = lambda domains: {domain: spell_ids(cpus) for domain, cpus in domains}
    given = {known.name: getattr(value, known.name) for known in fields(value)}
    return {
        _key(name): formats[name](item) if name in formats else _plain(item)
        for name, item in given.items()
        if item is not None and (item != () or name == "features")
    }
