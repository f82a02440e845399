"""Reads the values of a document, with errors that name the key and what was expected there."""

from collections.abc import Callable, Collection, Set
from enum import StrEnum
from typing import TypeVar

from msgspec import Struct

from cachelet.errors import InputError
from cachelet.policy.document import Value, nearest, quote

T = TypeVar("T")
E = TypeVar("E", bound=StrEnum)

_TRUE = ("true", "yes", "y", "on", "1")
_FALSE = ("false", "no", "n", "off", "0")


class FieldError(InputError):
    """A problem with the value at a path of keys."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}" if path else problem)
        self.path = path


class Field(Struct, frozen=True):
    """A value, and the path of keys that leads to it."""

    value: Value
    path: str = ""

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Field":
        """Returns an entry of a map, which is false if it is absent."""
        shown = key if key.isprintable() and 0 < len(key) <= 64 else quote(key)
        entries = self.value if isinstance(self.value, dict) else self._map()
        return Field(entries.get(key), f"{self.path}.{shown}" if self.path else shown)

    def error(self, problem: str) -> InputError:
        return FieldError(self.path, problem)

    def expected(self, what: str) -> InputError:
        kinds: dict[type, str] = {dict: "a map", list: "a list", type(None): "nothing"}
        found = quote(self.value) if isinstance(self.value, str) else kinds[type(self.value)]
        return self.error(f"expected {what}, found {found}")

    def _map(self) -> dict[str, Value]:
        if self.value is not None and not isinstance(self.value, dict):
            raise self.expected("a map")
        return self.value or {}

    def names(self) -> Set[str]:
        """Returns the keys of a map."""
        return self._map().keys()

    def entries(self) -> dict[str, "Field"]:
        return {key: self[key] for key in self._map()}

    def only(self, *known: str) -> "Field":
        """Checks that a map has no other keys."""
        if self and not isinstance(self.value, dict):
            raise self.expected(f"a map with the key{'s' * (len(known) > 1)} {', '.join(known)}")
        for key in self._map():
            if key not in known:
                raise self[key].error(f"unknown key; {nearest(key, known)}")
        return self

    def any_case(self, *known: str) -> tuple[dict[str, "Field"], dict[str, "Field"]]:
        """Reads a map as Go's JSON decoder does, in any letter case. Returns the known entries, and the others."""
        spelling = {name.lower(): name for name in known}
        found: dict[str, Field] = {}
        others: dict[str, Field] = {}
        for key, entry in self.entries().items():
            name = spelling.get(key.lower())
            if name in found:
                raise entry.error("is given twice")
            if name:
                found[name] = entry
            else:
                others[key] = entry
        return {name: found.get(name, self[name]) for name in known}, others

    def items(self) -> list["Field"]:
        """Returns the items of a list. People may write a list of one without the brackets."""
        if isinstance(self.value, dict):
            raise self.expected("a list")
        if isinstance(self.value, str):
            return [self]
        return [Field(item, f"{self.path}[{index}]") for index, item in enumerate(self.value or [])]

    def text(self, what: str = "text") -> str:
        if not isinstance(self.value, str):
            raise self.expected(what)
        return self.value.removeprefix("\ufeff").strip()

    def parsed(self, parse: Callable[[str], T], what: str = "a single value") -> T:
        text = self.text(what)
        try:
            return parse(text)
        except InputError as error:
            raise self.error(str(error)) from None

    def integer(self) -> int:
        text = self.text("a whole number").removesuffix(".0")
        digits = text.removeprefix("-")
        if not (digits.isascii() and digits.isdigit() and len(digits) < 20):
            raise self.expected("a whole number")
        return int(text)

    def boolean(self) -> bool:
        text = self.text("true or false").lower()
        if text not in _TRUE + _FALSE:
            raise self.expected("true or false")
        return text in _TRUE

    def choice(self, choices: Collection[str]) -> str:
        text = self.text(f"one of {', '.join(choices)}")
        for choice in choices:
            if choice.lower() == text.lower():
                return choice
        raise self.error(f"{quote(text)} is unknown; {nearest(text, choices)}")

    def member_of(self, choices: type[E]) -> E:
        return choices(self.choice([member.value for member in choices]))
