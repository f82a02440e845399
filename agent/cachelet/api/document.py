"""What all documents have in common, and their way to and from JSON values.

The text itself is left to `json`, as a group's name may hold bytes that are not UTF-8, which msgspec would refuse.
"""

from typing import Any, TypeVar

import msgspec


class Document(msgspec.Struct, frozen=True, rename="camel"):
    """Its JSON keys are its fields in camel case.

    A peer may be of another release. So decoding ignores unknown keys, and a new field must have a default.
    """


D = TypeVar("D", bound=Document)


def to_json(document: Document) -> dict[str, Any]:
    """Maps with text for keys, tuples and scalars, ready for `json.dumps`."""
    value: dict[str, Any] = msgspec.to_builtins(document, str_keys=True)
    return value


def from_json(kind: type[D], value: object) -> D:
    """Raises msgspec.ValidationError, which names the key."""
    return msgspec.convert(value, kind, str_keys=True)
