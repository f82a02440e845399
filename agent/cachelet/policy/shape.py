"""Compares the keys of a document with the structs that declare them: strictly for people, and leniently for peers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from msgspec import Struct, inspect

from cachelet.policy.document import Value
from cachelet.policy.fields import Field


@dataclass(frozen=True)
class Shape:
    """What a type allows at one place in a document. The parser of that place checks the rest."""

    keys: Mapping[str, "Shape"] | None = None  # A struct has these keys.
    entry: "Shape | None" = None  # A map has values of this shape.
    key_pattern: str = ""  # A map's keys match this.
    item: "Shape | None" = None  # A list has items of this shape.
    max_length: int | None = None
    choices: frozenset[str] = frozenset()  # An enum has these values, here in lower case.


@cache
def shape_of(struct: type[Struct]) -> Shape:
    return _shape(inspect.type_info(struct))


def keys_of(struct: type[Struct]) -> tuple[str, ...]:
    return struct.__struct_encode_fields__


def _shape(kind: inspect.Type) -> Shape:
    match kind:
        case inspect.Metadata():
            return _shape(kind.type)
        case inspect.UnionType():
            # msgspec allows only one kind of map in a union. Its other members here are plain values.
            return next((shape for shape in map(_shape, kind.types) if shape != Shape()), Shape())
        case inspect.StructType():
            return Shape(keys={each.encode_name: _shape(each.type) for each in kind.fields})
        case inspect.DictType():
            pattern = kind.key_type.pattern if isinstance(kind.key_type, inspect.StrType) else None
            return Shape(entry=_shape(kind.value_type), key_pattern=pattern or "", max_length=kind.max_length)
        case inspect.VarTupleType():
            return Shape(item=_shape(kind.item_type), max_length=kind.max_length)
        case inspect.EnumType():
            return Shape(choices=frozenset(member.value.lower() for member in kind.cls))
    return Shape()


def check_keys(found: Field, shape: Shape) -> None:
    """Raises InputError for an unknown key at any depth, and for a map or a list that is too long."""
    value = found.value
    if shape.max_length and isinstance(value, dict | list) and len(value) > shape.max_length:
        raise found.error(f"has {len(value)} entries; the limit is {shape.max_length}")
    if shape.keys is not None:
        for key, entry in found.only(*shape.keys).entries().items():
            check_keys(entry, shape.keys[key])
    elif shape.entry and isinstance(value, dict):
        for entry in found.entries().values():
            check_keys(entry, shape.entry)
    elif shape.item and found:
        for item in found.items():
            check_keys(item, shape.item)


def known_part(value: Value, shape: Shape) -> Value:
    """Leaves out the keys and the choices that only a newer version knows."""
    if isinstance(value, dict) and shape.keys is not None:
        return {key: known_part(entry, shape.keys[key]) for key, entry in value.items() if key in shape.keys}
    if isinstance(value, dict) and shape.entry:
        return {key: known_part(entry, shape.entry) for key, entry in value.items() if re.match(shape.key_pattern, key)}
    if isinstance(value, list) and shape.item:
        return [known_part(item, shape.item) for item in value]
    if isinstance(value, str) and shape.choices and Field(value).text().lower() not in shape.choices:
        return None
    return value
