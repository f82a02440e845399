"""Runs Helm, always with the kubeconfig of the test's own cluster."""

import re
import subprocess
from pathlib import Path
from typing import Any

import yaml

from tests.support.cluster import KUBECONFIG
from tests.support.needs import need
from tests.support.paths import LAB, ROOT

CHART = ROOT / "deploy/chart"


class HelmError(AssertionError):
    pass


def need_helm() -> Path:
    need((program := LAB / "helm/bin/helm").exists(), "needs helm: run `make lab`")
    return program


def helm(*arguments: str | Path) -> str:
    done = subprocess.run([need_helm(), *arguments, f"--kubeconfig={KUBECONFIG}"], text=True, capture_output=True)
    if done.returncode:
        raise HelmError(done.stdout + done.stderr)
    return done.stdout


def render(*arguments: str | Path, chart: Path = CHART) -> dict[tuple[str, str], dict[str, Any]]:
    """The chart's objects, by kind and name."""
    found = filter(None, yaml.safe_load_all(helm("template", "cachelet", chart, *arguments)))
    return {(each["kind"], each["metadata"]["name"]): each for each in found}


def parent_chart(folder: Path, child: Path = CHART, **dependency: object) -> Path:
    """Writes a chart that depends on `child`, and has Helm pack that into it. The keywords are those of Chart.yaml."""
    name = yaml.safe_load((child / "Chart.yaml").read_text())["name"]
    dependencies = [{"name": name, "version": "*", "repository": f"file://{child}", **dependency}]
    (folder / "templates").mkdir(parents=True)
    (folder / "Chart.yaml").write_text(
        yaml.safe_dump({"apiVersion": "v2", "name": folder.name, "version": "1.0.0", "dependencies": dependencies})
    )
    helm("dependency", "update", "--skip-refresh", folder)
    return folder


def printed_commands(output: str) -> list[list[str]]:
    """The commands in the chart's notes, for each paragraph that has any."""
    paragraphs = output.partition("NOTES:")[2].split("\n\n")
    return [commands for each in paragraphs if (commands := re.findall(r"^    (\S.*)", each, re.MULTILINE))]
