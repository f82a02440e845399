"""build-image.py NAME OUT.tar: assemble the agent's image as an OCI archive, without a registry or a build tool.

Run it with the development venv's Python. The image has a freshly built wheel, the venv's copies of what that
requires, and the interpreter with its shared libraries. To the chart it looks like the Containerfile's image.
"""

import hashlib
import io
import json
import platform
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
OCI = "application/vnd.oci.image"
PREFIX = Path("/opt/cachelet")
LIB = PREFIX / f"lib/python{sysconfig.get_python_version()}"
SITE = LIB / "site-packages"
UNUSED = re.compile(r"(site-packages|dist-packages|test|idlelib|tkinter|ensurepip|config-.*|.*\.opt-.\.pyc|_tkinter.*)")

Files = dict[Path, Path]  # by their place in the image


def unpack_wheel(work: Path) -> Path:
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", str(work)]
    subprocess.run(build, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    with zipfile.ZipFile(next(work.glob("*.whl"))) as wheel:
        wheel.extractall(site := work / "site")
    subprocess.run([sys.executable, "-m", "compileall", "-q", "-s", site, "-p", SITE, site], check=True)
    return site


def required_by(distribution: metadata.Distribution, seen: set[str]) -> Iterator[metadata.Distribution]:
    for requirement in map(Requirement, distribution.requires or ()):
        if requirement.name not in seen and (not requirement.marker or requirement.marker.evaluate({"extra": ""})):
            seen.add(requirement.name)
            yield (found := metadata.distribution(requirement.name))
            yield from required_by(found, seen)


def dropped_by_containerfile() -> set[Path]:
    """Left out here too, so that the tests notice when one of these folders comes to be needed."""
    (folders,) = re.findall(r"site-packages && rm -r (.+)", (ROOT / "Containerfile").read_text())
    return set(map(Path, folders.split()))


def files_below(folder: Path, place: Path) -> Files:
    files: Files = {}
    for path in folder.iterdir():
        if not UNUSED.fullmatch(path.name):
            files |= files_below(path, place / path.name) if path.is_dir() else {place / path.name: path}
    return files


def shared_libraries(binaries: list[Path]) -> Files:
    """All in /usr/lib, where the loader looks without a cache; only the loader itself must keep its path."""
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    libraries = {Path("/usr/lib", name): Path(path) for name, path in re.findall(r"\t(\S+) => (/\S+)", listing)}
    return libraries | {Path(path): Path(path) for path in re.findall(r"\t(/\S+) \(", listing)}


def collect(work: Path) -> Files:
    site = unpack_wheel(work)
    (product,) = metadata.distributions(path=[str(site)])
    python = Path(sys.executable).resolve()
    files = {PREFIX / "bin/python": python, **files_below(Path(sysconfig.get_path("stdlib")), LIB)}
    files |= {SITE / path.relative_to(site): path for path in site.rglob("*") if path.is_file()}
    dropped = dropped_by_containerfile()
    for distribution in required_by(product, set()):
        owned = (file for file in distribution.files or () if ".." not in file.parts and not dropped & {*file.parents})
        files |= {SITE / file: path for file in owned if (path := Path(file.locate())).exists()}
    for entry in product.entry_points.select(group="console_scripts"):
        files[PREFIX / "bin" / entry.name] = script = work / entry.name
        script.write_text(f"#!{PREFIX}/bin/python\nfrom {entry.module} import {entry.attr}\n{entry.attr}()\n")
        script.chmod(0o755)
    return files | shared_libraries([python, *(path for path in files.values() if path.suffix == ".so")])


def write_layer(files: Files, out: Path) -> None:
    with tarfile.open(out, "w", format=tarfile.GNU_FORMAT) as tar:
        for place, path in sorted(files.items()):
            status, info = path.stat(), tarfile.TarInfo(str(place.relative_to("/")))
            # Bytecode is valid only for a source with this time.
            info.size, info.mtime, info.mode = status.st_size, int(status.st_mtime), status.st_mode & 0o755 | 0o444
            with path.open("rb") as file:
                tar.addfile(info, file)


def write_image(name: str, layer: Path, out: Path) -> None:
    with tarfile.open(out, "w") as tar:

        def add(path: str, value: object) -> None:
            info = tarfile.TarInfo(path)
            info.size = len(data := json.dumps(value).encode())
            tar.addfile(info, io.BytesIO(data))

        def blob(kind: str, value: object) -> dict[str, object]:
            digest = hashlib.sha256(data := json.dumps(value).encode()).hexdigest()
            add(f"blobs/sha256/{digest}", value)
            return {"mediaType": f"{OCI}.{kind}.v1+json", "digest": f"sha256:{digest}", "size": len(data)}

        with layer.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        tar.add(layer, f"blobs/sha256/{digest}")
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "os": "linux",
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
            "config": {"Env": [f"PATH={PREFIX}/bin", f"PYTHONHOME={PREFIX}"], "Entrypoint": ["cachelet"]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": blob("config", config),
            "layers": [
                {"mediaType": f"{OCI}.layer.v1.tar", "digest": f"sha256:{digest}", "size": layer.stat().st_size}
            ],
        }
        named = {**blob("manifest", manifest), "annotations": {"io.containerd.image.name": name}}
        add("index.json", {"schemaVersion": 2, "manifests": [named]})
        add("oci-layout", {"imageLayoutVersion": "1.0.0"})


def main(name: str, out: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_layer(collect(Path(folder)), layer := Path(folder, "layer.tar"))
        write_image(name, layer, Path(out))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
