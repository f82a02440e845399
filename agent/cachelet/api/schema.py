"""Marks on a struct's fields that `hack/generate-schemas` turns into the rules of a schema.

The API server or an editor enforces them. Decoding does not, because a newer peer may use more than this version knows.
"""

from msgspec import Meta

REQUIRED = Meta(extra={"required": True})  # The API server refuses an object without the field.
INT64 = Meta(extra_json_schema={"format": "int64"})
DATE_TIME = Meta(extra_json_schema={"format": "date-time"})
KEEP_UNKNOWN_FIELDS = Meta(extra_json_schema={"x-kubernetes-preserve-unknown-fields": True})


def doc(description: str) -> Meta:
    """The text that `kubectl explain` or an editor shows for the field."""
    return Meta(description=description)


def one_of(*values: str) -> Meta:
    return Meta(extra_json_schema={"enum": [str(value) for value in values]})


def rules(**keywords: object) -> Meta:
    """Any other keywords of JSON Schema."""
    return Meta(extra_json_schema=keywords)


def form(name: str) -> Meta:
    """Marks text in the config that has a syntax of its own. `hack/generate-schemas` has a pattern for each name."""
    return Meta(extra={"form": name})
