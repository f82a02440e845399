"""Which files of a folder may hold manifests, and which belong to a Helm chart or a kustomization."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cachelet.errors import InputError
from cachelet.policy import document
from cachelet.tools.plan.warning import InputWarning

_SUFFIXES = (".yaml", ".yml", ".json")
_CHART = "Chart.yaml"
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
NOT_RENDERED = "NotRendered"


def list_folder(top: Path, recursive: bool, warnings: list[InputWarning]) -> list[Path]:
    """The files to read. What has to be rendered first is left out, with a warning that gives the command."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    if (top.resolve().parent / _CHART).is_file() and top.resolve().name == "templates":
        raise InputError(str(_chart(top.resolve().parent)))
    files: list[Path] = []
    unrendered: dict[Path, InputWarning] = {}
    included: set[Path] = set()
    for name, below, names in os.walk(top, onerror=refuse):
        folder = Path(name)
        below[:] = sorted(each for each in below if not each.startswith(".") and each != "node_modules")
        if _CHART in names:
            unrendered[folder.resolve()] = _chart(folder)
            below.clear()
        elif kustomization := next((each for each in _KUSTOMIZATIONS if each in names), None):
            unrendered[folder.resolve()] = _kustomization(folder)
            included.update(_paths_named_in(folder / kustomization))
        else:
            files += [folder / each for each in sorted(names) if each.lower().endswith(_SUFFIXES) and each[0] != "."]
        if below and not recursive:
            if not unrendered:
                warnings.append(
                    InputWarning(str(top), "UnreadFolder", "its subfolders are not read", "add --recursive")
                )
            break
    # A base or a component is rendered by the overlays that name it.
    outermost = [warning for folder, warning in unrendered.items() if folder not in included]
    warnings += outermost or unrendered.values()
    if not files and not unrendered:
        raise InputError(f"{top}: has no .yaml, .yml or .json file" + ("" if recursive else "; try --recursive"))
    return [file for file in files if not (included and file.resolve() in included)]


def how_to_render(file: Path, unreadable: bool) -> InputWarning | None:
    """For a file that was named by itself. One that a chart holds may be plain, so it counts only if `unreadable`."""
    if file.name in _KUSTOMIZATIONS:
        return _kustomization(file.parent)
    if file.name == _CHART or (unreadable and str(file) != "-"):
        return next((_chart(folder) for folder in file.absolute().parents if (folder / _CHART).is_file()), None)
    return None


def _chart(folder: Path) -> InputWarning:
    return _unrendered(folder, "a Helm chart", "helm template")


def _kustomization(folder: Path) -> InputWarning:
    return _unrendered(folder, "a kustomization", "kubectl kustomize")


def _unrendered(folder: Path, what: str, command: str) -> InputWarning:
    # Helm would take `charts/shop` for a chart of the repository `charts` if the folder were missing.
    argument = shlex.quote(str(folder) if folder.is_absolute() or str(folder)[0] == "." else f"./{folder}")
    remedy = f"render it with `{command} {argument}`, and pipe that to `-f -`"
    return InputWarning(str(folder), NOT_RENDERED, f"this is {what}, and is not read", remedy)


def _paths_named_in(kustomization: Path) -> set[Path]:
    """Its resources, components, patches and so on. kustomize itself reports one that cannot be read."""
    paths = set()
    with suppress(InputError):
        for text in _texts(document.load_all(document.read_file(kustomization))):
            if text and os.path.exists(path := kustomization.parent / text):
                paths.add(path.resolve())
    return paths - {kustomization.parent.resolve()}


def _texts(value: document.Value) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif value:
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
