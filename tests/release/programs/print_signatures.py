"""`print_signatures.py MODULE:NAME[.MEMBER]...` prints as JSON what each name is. One that is gone is left out.

`MODULE:*` stands for the names of its `__all__` with their members, and `MODULE:CLASS.*` for a class and its members.
"""

import enum
import importlib
import inspect
import json
import sys
from contextlib import suppress


def members(cls):
    """The public names that cachelet's own code gives a class, with its annotated fields."""
    own = [base for base in cls.__mro__ if base.__module__.startswith("cachelet")]
    names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    return sorted(name for name in names if not name.startswith("_"))


def describe(value):
    if isinstance(value, enum.Enum):
        return {"value": value.value}
    has_own_arguments = inspect.isclass(value) and not issubclass(value, enum.Enum | BaseException)
    if not (inspect.isfunction(value) or (has_own_arguments and not getattr(value, "_is_protocol", False))):
        return {}
    parameters = inspect.signature(value).parameters.values()
    return {"parameters": [[each.name, each.kind.name, each.default is not each.empty] for each in parameters]}


def expand(module, name):
    if name == "*":
        for offered in module.__all__:
            yield from expand(module, f"{offered}.*")
        return
    name, _, member = name.partition(".")
    value = getattr(module, name)
    if member in ("", "*"):
        yield name, describe(value)
    for each in members(value) if inspect.isclass(value) else ():
        if member in (each, "*"):
            yield f"{name}.{each}", describe(getattr(value, each, None))


found = {}
for argument in sys.argv[1:]:
    module_name, _, pattern = argument.partition(":")
    with suppress(ImportError, AttributeError):
        for name, description in expand(importlib.import_module(module_name), pattern):
            found[f"{module_name}:{name}"] = description
print(json.dumps(found))
