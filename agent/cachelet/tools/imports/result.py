"""The result of an import: a config, and notes on what is not in it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

import yaml

from cachelet.policy.config import API_VERSION, KIND, parse_text


@dataclass(frozen=True)
class Imported:
    text: str
    notes: tuple[str, ...]  # what could not be carried over, or would surprise


def render_config(heading: str, keys: Mapping[str, object], notes: list[str]) -> Imported:
    """Raises InputError if the result is beyond a config's limits."""
    document = {"apiVersion": API_VERSION, "kind": KIND, **{key: value for key, value in keys.items() if value}}
    document = json.loads(json.dumps(document))  # PyYAML refuses Unquoted, and writes an alias for a repeated map.
    comment = "".join(f"# {line}\n" for line in heading.splitlines())
    text = comment + yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
    parse_text(text, "the imported config")
    return Imported(text, tuple(dict.fromkeys(notes)))
