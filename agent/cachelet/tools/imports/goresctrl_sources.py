"""Finding goresctrl's config in a file, and telling which program hands it to goresctrl."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum

from cachelet.errors import InputError
from cachelet.policy import document
from cachelet.policy.document import Value
from cachelet.policy.fields import Field
from cachelet.tools.imports.scalars import Unquoted

_EXPECTED = (
    "expected goresctrl's `partitions`: bare, under control.rdt in a policy object or the chart values of "
    "nri-plugins, or in a ConfigMap"
)
_ALLOCATION = re.compile(r"(l2|l3|mb)Allocation[\"']?\s*:", re.IGNORECASE)
_SCOPED_NAME = re.compile(r"(?:^|\.)(node|group)\.(.+)")
_MAX_NAMED = 5


class Program(Enum):
    RUNTIME = "the runtime"
    NRI_PLUGINS = "nri-plugins"
    CRI_RESOURCE_MANAGER = "cri-resource-manager"


_GROUP_LABELS = {
    Program.NRI_PLUGINS: "config.nri/group",
    Program.CRI_RESOURCE_MANAGER: "cri-resource-manager.intel.com/group",
}
_NODE_LABEL = "kubernetes.io/hostname"


@dataclass(frozen=True)
class Source:
    program: Program
    field: Field  # It is false for an object that gives its nodes no RDT config.
    label: tuple[str, str] | None = None  # The label of the nodes that it is for, unless it is for all.


def find_sources(text: str, notes: list[str]) -> list[Source]:
    """Returns the config of all nodes first. That of a single node comes before those of groups, as it beats them."""
    objects = _objects(document.load_all(text, Unquoted))
    sources = [source for each in objects for source in _in_object(each, notes)]
    if not any(source.field for source in sources):
        if len(objects) > 1 or any(each["kind"] or each["config"] for each in objects):
            raise InputError(_EXPECTED)
        # Read as a bare config, it gets an error that names the misspelt key.
        return [Source(Program.RUNTIME, objects[0] if objects else Field(None))]
    for label in dict.fromkeys(source.label for source in sources):
        if len(rivals := [source.field.path or "the top" for source in sources if source.label == label]) > 1:
            places = ", ".join(rivals[:_MAX_NAMED])
            raise InputError(f"{len(rivals)} RDT configs are for the same nodes; give just one of: {places}")
    if paths := [source.field.path for source in sources if source.field and source.field.path]:
        notes.append(f"nothing is carried over but {', '.join(paths)}")
    return sorted(sources, key=lambda source: (bool(source.label), source.label and source.label[0] != _NODE_LABEL))


def _objects(documents: list[Value]) -> list[Field]:
    """Where there are several, each one's path starts with its kind and name."""
    values: list[Value] = []
    for value in documents:
        items = value.get("items") if isinstance(value, dict) else value
        values += items if isinstance(items, list) else [value]
    objects = [Field(value) for value in values if isinstance(value, dict)]
    if documents and not objects:
        raise InputError(_EXPECTED)
    if len(objects) == 1:
        return objects
    return [
        Field(each.value, f"{each['kind'].value}/{_name(each)}" if _name(each) else f"document {number}")
        for number, each in enumerate(objects, 1)
    ]


def _name(root: Field) -> str:
    name = _at(root, "metadata", "name").value
    return name if isinstance(name, str) else ""


def _at(field: Field, *keys: str) -> Field:
    """Other programs' objects may have any shape, so a value that is no map is no error."""
    for key in keys:
        field = (field if isinstance(field.value, dict) else Field(None, field.path))[key]
    return field


def _in_object(root: Field, notes: list[str]) -> list[Source]:
    name, text = _name(root), _at(root, "data", "rdt")
    if str(root["apiVersion"].value).startswith("config.nri/"):
        source = Source(Program.NRI_PLUGINS, _at(root, "spec", "control", "rdt"))
    elif root["kind"].value == "ConfigMap" and (text or name.startswith("cri-resmgr-config.")):
        source = Source(Program.CRI_RESOURCE_MANAGER, _parsed(text))
    elif not root["kind"] and any(root.any_case("partitions", "options")[0].values()):
        return [Source(_program_of_bare(root), root)]
    elif not root["kind"] and _at(root, "rdt", "partitions"):
        return [Source(Program.CRI_RESOURCE_MANAGER, root["rdt"])]
    else:
        return list(_search(root, notes))
    if scope := _SCOPED_NAME.search(name):
        return [replace(source, label=(_NODE_LABEL if scope[1] == "node" else _GROUP_LABELS[source.program], scope[2]))]
    return [source] if source.field else []


def _program_of_bare(root: Field) -> Program:
    """A config that was cut out of its object still has the keys that only its program knows."""
    if root["enable"] or root["usePodQoSAsDefaultClass"]:
        return Program.NRI_PLUGINS
    if _at(root, "options", "mode") or _at(root, "options", "monitoringDisabled"):
        return Program.CRI_RESOURCE_MANAGER
    return Program.RUNTIME


def _search(field: Field, notes: list[str]) -> Iterator[Source]:
    """Finds a chart's values, also those of a subchart or a release object, and files that are held as text."""
    if isinstance(field.value, str):
        if "\n" in field.value or field.value.startswith("{"):
            root = _parsed(field) if _ALLOCATION.search(field.value) else Field(None)
            yield from _in_object(root, notes) if isinstance(root.value, dict) else ()
    elif isinstance(field.value, list):
        for item in field.items():
            yield from _search(item, notes)
    elif rdt := _at(field, "control", "rdt"):
        if field.path.rpartition(".")[2] == "config":
            notes.append(
                f"{rdt.path}: Helm adds the chart's defaults, which have classes and usePodQoSAsDefaultClass; "
                "unless these values include them, import the output of `helm get values --all`"
            )
        yield Source(Program.NRI_PLUGINS, rdt)
    else:
        for key, entry in field.entries().items():
            if key != "metadata":  # kubectl keeps a copy of the object in an annotation.
                yield from _search(entry, notes)


def _parsed(field: Field) -> Field:
    if not isinstance(text := field.value, str):
        return field
    try:
        return Field(document.load_one(text, Unquoted), field.path)
    except InputError as error:
        raise field.error(str(error)) from None
