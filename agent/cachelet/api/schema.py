"""Marks on a struct's fields that `hack/generate-schemas` turns into the rules of a CRD.

The API server enforces these rules. Decoding does not, because a newer CRD may allow more than this version knows.
"""

from msgspec import Meta

REQUIRED = Meta(extra={"required": True})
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
