"""The line of a YAML or JSON text on which each key stands. The reader of documents keeps no positions."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

import yaml

from cachelet.policy.fields import Field

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def line_of(text: str, path: str, document: int = 0) -> int:
    """`path` is a Field's. If it is absent or comes from an alias, its nearest parent counts. 0 means unknown."""
    documents = _index(text)
    lines = documents[document] if document < len(documents) else {}
    while path and path not in lines:
        path = path[: max(path.rfind("."), path.rfind("["), 0)]
    return lines.get(path, 0)


@lru_cache(maxsize=4)
def _index(text: str) -> list[Mapping[str, int]]:
    text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
    if text.lstrip().startswith(("{", "[")):
        text = text.replace("\t", " ")  # JSON may be indented with tabs, and YAML may not.
    documents: list[Mapping[str, int]] = []
    with suppress(yaml.YAMLError):  # Some JSON is not YAML. The lines before that point still count.
        events = yaml.parse(text, _Parser)
        for event in events:
            if isinstance(event, yaml.CollectionStartEvent):
                documents.append(lines := {"": _line(event)})
                _record(event, events, "", lines)
    return documents


def _record(start: yaml.Event, events: Iterator[yaml.Event], path: str, lines: dict[str, int]) -> None:
    index = 0
    while isinstance(start, yaml.CollectionStartEvent) and isinstance(event := next(events), yaml.NodeEvent):
        if isinstance(start, yaml.MappingStartEvent):
            below, value = Field(None, path)[getattr(event, "value", "")].path, next(events)
        else:
            below, value = f"{path}[{index}]", event
        lines[below] = _line(event)
        _record(value, events, below, lines)
        index += 1


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 0
