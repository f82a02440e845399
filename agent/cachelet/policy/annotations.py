"""What a pod asks for in its own annotations."""

from collections.abc import Mapping
from dataclasses import dataclass

from cachelet.outcome import Note, Reason
from cachelet.policy import goresctrl, koordinator, units
from cachelet.policy.document import nearest, quote
from cachelet.policy.fields import Field
from cachelet.policy.request import Key, Request, Setting

PREFIX = "cachelet.io/"
CLASS = "cachelet.io/class"
CACHE = "cachelet.io/cache"
BANDWIDTH = "cachelet.io/bandwidth"
EXCLUSIVE = "cachelet.io/exclusive"
DOMAINS = "cachelet.io/domains"

READ_PREFIXES = (PREFIX, koordinator.ANNOTATION, koordinator.QOS_LABEL, goresctrl.PREFIX)
"""The annotations and labels that decide a pod's allocation."""

_REQUEST_KEYS = (koordinator.ANNOTATION, CLASS, CACHE, BANDWIDTH, EXCLUSIVE, DOMAINS)
_CLASS_KEYS = (CLASS, goresctrl.CONTAINER, goresctrl.POD)  # The first that a pod has counts.
_KEYS_OF_OTHER_PARTS = ("cachelet.io/scheduling-profile",)
_MAX_NOTES = 5


@dataclass(frozen=True)
class ParsedAnnotations:
    class_name: str = ""
    class_key: str = CLASS  # The annotation that names the class.
    koordinator: Request | None = None  # It replaces the class's settings.
    overrides: Request = ()
    exclusive: bool = False
    pinned: bool = False
    notes: tuple[Note, ...] = ()


def relevant(annotations: Mapping[str, str], with_goresctrl: bool = False) -> dict[str, str]:
    """The annotations that make up a request. An empty one counts as absent, as templates render an unset value so."""
    return {
        key: value
        for key, value in annotations.items()
        if (
            key.startswith(PREFIX)
            or key == koordinator.ANNOTATION
            or (with_goresctrl and goresctrl.names_class(key, value))
        )
        and key not in _KEYS_OF_OTHER_PARTS
        and value.strip()
    }


def parse(annotations: Mapping[str, str], with_goresctrl: bool = False) -> ParsedAnnotations:
    """Raises InputError, naming the annotation and the field in it."""
    given = relevant(annotations, with_goresctrl)
    notes = tuple(
        Note(Reason.UNKNOWN_FIELD, f"{quote(key)}: unknown annotation, ignored; {nearest(key, _REQUEST_KEYS)}")
        for key in sorted(given.keys() - {*_REQUEST_KEYS, *_CLASS_KEYS})[:_MAX_NOTES]
    )
    request = None
    if koordinator.ANNOTATION in given:
        request, ignored = koordinator.parse_annotation(given[koordinator.ANNOTATION])
        notes += ignored
    fields = Field(dict(given))
    class_key = next((key for key in _CLASS_KEYS if key in given), CLASS)
    class_name = fields[class_key].text() if class_key in given else ""
    if not class_name.isprintable():
        raise fields[class_key].expected("a class's name")
    overrides = []
    if CACHE in given:
        overrides.append(Setting(Key.CACHE, fields[CACHE].parsed(units.parse_cache), CACHE))
    if BANDWIDTH in given:
        overrides.append(Setting(Key.BANDWIDTH, fields[BANDWIDTH].parsed(units.parse_bandwidth), BANDWIDTH))
    return ParsedAnnotations(
        class_name=class_name,
        class_key=class_key,
        koordinator=request,
        overrides=tuple(overrides),
        exclusive=EXCLUSIVE in given and fields[EXCLUSIVE].boolean(),
        pinned=DOMAINS in given and fields[DOMAINS].choice(("all", "pinned")) == "pinned",
        notes=notes,
    )
