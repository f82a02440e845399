"""The one reader of the YAML and JSON that people write.

Every scalar but null stays the text that was typed: YAML would turn `0xff` into 255, `010` into 8 and `no` into
false, and only the field knows which was meant.
"""

import codecs
import difflib
import json
import re
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeAlias, cast

import yaml

from cachelet.errors import InputError

Value: TypeAlias = "str | list[Value] | dict[str, Value] | None"

MIB = 1 << 20
_MAX_DEPTH = 64
_ITEM_DEPTH = 2  # that of the items of a Kubernetes List
_MAX_REPEATED = 100_000  # Aliases may add this many values to a file.
_CHARACTERS_PER_VALUE = 64  # A long text counts as many values.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_PASTED = (
    (re.compile("[^#]*\u00a0"), "a no-break space; type a plain one"),
    (re.compile("```"), "a Markdown fence; remove it"),
    (re.compile(r"\s*//"), "a // comment; remove it"),
)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),  # Windows PowerShell writes this for `>`.
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_file(path: Path, limit: int = MIB) -> str:
    """Returns the text of a file, or of standard input for `-`. An error starts with the file's name."""
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(limit + 1)
        else:
            with path.open("rb") as file:
                data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{name_of(path)}: {error.strerror}") from error
    if len(data) > limit:
        raise InputError(f"{name_of(path)}: the file is larger than the limit of {limit / MIB:g} MiB")
    try:
        return data.decode(next((name for bom, name in _BOMS if data.startswith(bom)), "utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name_of(path)}: line {line} is not UTF-8 text; save the file as UTF-8") from error


def name_of(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def load_all(
    text: str, unquoted: type[str] = str, max_values: int = sys.maxsize, progress: Callable[[int], None] | None = None
) -> list[Value]:
    """Returns the documents of a text that are not empty. A scalar without quotes is of the type `unquoted`.

    `max_values` counts keys, scalars, lists and maps, also those that an alias repeats. `progress` is told now and then
    how many characters of YAML have been read.
    """
    if sum(map(text.count, ",:[{")) > max_values:  # In JSON, a value follows each of these.
        raise _too_many(max_values)
    text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")  # Files joined by `cat` each keep their BOM.
    if text.lstrip()[:1] in ("{", "["):
        try:
            # The YAML parser would misread JSON that has tabs, long keys or surrogate pairs.
            parsed = json.loads(
                text, parse_int=unquoted, parse_float=unquoted, parse_constant=unquoted, object_pairs_hook=_unique
            )
            return [_from_json(parsed, 0, unquoted)]
        except (ValueError, RecursionError):
            pass
    try:
        return _Builder(_Parser(text).get_event, unquoted, max_values, progress).documents()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        hint = _hint(text.splitlines()[: mark.line + 1], error.context or "") if mark else ""
        raise InputError(f"{place}not valid YAML or JSON: {error.problem}{hint}") from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(f"not valid YAML or JSON: {str(error).splitlines()[0]}") from error


def _hint(lines: list[str], context: str) -> str:
    """Names the likely cause of a syntax error in the last line. The cause is often on an earlier one."""
    if "alias" in context:
        return "; quote a value that starts with *"
    if lines and "\t" in lines[-1]:
        return "; indent with spaces, not tabs"
    for number, line in enumerate(lines, 1):
        for pattern, advice in _PASTED:
            if pattern.match(line):
                return f"; line {number} has {advice}"
    return ""


def _too_many(max_values: int) -> InputError:
    return InputError(f"more than the limit of {max_values:,} keys and values for a text of this size")


def load_one(text: str, unquoted: type[str] = str, max_values: int = sys.maxsize) -> Value:
    documents = load_all(text, unquoted, max_values)
    if len(documents) > 1:
        raise InputError(f"expected one document, found {len(documents)}")
    return documents[0] if documents else None


def _unique(pairs: list[tuple[str, Value]]) -> dict[str, Value]:
    mapping: dict[str, Value] = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"the key {quote(key)} is given twice")
        mapping[key] = value
    return mapping


def _from_json(value: object, depth: int, unquoted: type[str]) -> Value:
    if depth > _MAX_DEPTH:
        raise InputError(f"nested more than {_MAX_DEPTH} levels deep")
    if isinstance(value, dict):
        return {_text(key): _from_json(item, depth + 1, unquoted) for key, item in value.items()}
    if isinstance(value, list):
        return [_from_json(item, depth + 1, unquoted) for item in value]
    if isinstance(value, str):
        return _text(value)
    return None if value is None else unquoted(json.dumps(value))


def _text(text: str) -> str:
    """Refuses the characters that an escape can spell, but that a file's name or UTF-8 cannot hold."""
    if _NOT_TEXT.search(text):
        raise InputError(f"{quote(text)} holds a NUL or half of a surrogate pair")
    return text


class _Builder:
    """Builds values from the parser's events, so that depth and aliases are limited before they cost anything."""

    def __init__(
        self,
        next_event: Callable[[], yaml.Event | None],
        unquoted: type[str],
        max_values: int,
        progress: Callable[[int], None] | None,
    ) -> None:
        self._events, self._unquoted, self._max_values = iter(next_event, None), unquoted, max_values
        self._progress = progress
        self._anchors: dict[str | None, tuple[Value, int]] = {}
        self._count = self._repeated = 0

    def documents(self) -> list[Value]:
        values = (self._value(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent))
        return [value for value in values if value is not None]

    def _value(self, event: yaml.NodeEvent, depth: int) -> Value:
        if depth > _MAX_DEPTH:
            raise _at(event, f"nested more than {_MAX_DEPTH} levels deep")
        before = self._count
        if isinstance(event, yaml.ScalarEvent):
            text = self._scalar(event)
            value: Value = text if event.style else None if text in _NULLS else self._unquoted(text)
        elif isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        else:
            self._add(1)
            if self._progress and depth <= _ITEM_DEPTH and event.start_mark:
                self._progress(event.start_mark.index)
            value = self._list(depth + 1) if isinstance(event, yaml.SequenceStartEvent) else self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._count - before)
        return value

    def _scalar(self, event: yaml.ScalarEvent) -> str:
        text: str = event.value
        if self._count >= self._max_values:
            raise _too_many(self._max_values)
        self._count += 1 + len(text) // _CHARACTERS_PER_VALUE
        return _text(text) if event.style else text

    def _alias(self, event: yaml.AliasEvent) -> Value:
        if event.anchor not in self._anchors:
            alias = quote(f"*{event.anchor}")
            raise _at(event, f"the alias {alias} names no anchor before it; quote a value that starts with *")
        value, size = self._anchors[event.anchor]
        self._add(size)
        self._repeated += size
        if self._repeated > _MAX_REPEATED:
            raise _at(event, f"aliases expand to more than {_MAX_REPEATED:,} values")
        return value

    def _add(self, values: int) -> None:
        self._count += values
        if self._count > self._max_values:
            raise _too_many(self._max_values)

    def _list(self, depth: int) -> list[Value]:
        items = []
        while isinstance(event := next(self._events), yaml.NodeEvent):
            items.append(self._value(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[str, Value]:
        own: dict[str, Value] = {}
        sources: list[dict[str, Value]] = []
        while isinstance(event := next(self._events), yaml.ScalarEvent):
            if event.anchor:
                self._value(event, depth)
            key = event.value if event.anchor else self._scalar(event)
            value = self._value(cast(yaml.NodeEvent, next(self._events)), depth)
            if key in own:
                raise _at(event, f"the key {quote(key)} is given twice")
            if key != "<<" or event.style:
                own[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _at(event, "<< merges only maps")
                sources.append(source)
        if isinstance(event, yaml.NodeEvent):
            raise _at(event, "a key must be plain text")
        return {key: item for source in reversed(sources) for key, item in source.items()} | own if sources else own


def _at(event: yaml.Event, problem: str) -> InputError:
    return InputError(f"line {event.start_mark.line + 1}: {problem}" if event.start_mark else problem)


def quote(text: str) -> str:
    """Shortens a person's text for a message, and escapes whatever a terminal would act on."""
    return repr(text if len(text) <= 48 else text[:45] + "...")


def nearest(word: str, choices: Collection[str]) -> str:
    """Returns the end of a message about an unknown word: the closest choice, or else a list of them."""
    by_spelling = {re.sub(r"[-_ ]", "", choice.lower()): choice for choice in choices}
    if close := difflib.get_close_matches(re.sub(r"[-_ ]", "", word[:100].lower()), by_spelling, n=1):
        return f"did you mean {by_spelling[close[0]]!r}?"
    return f"expected one of {', '.join(sorted(choices)[:20])}" if choices else "none is defined"
