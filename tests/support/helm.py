"""Runs Helm, always with the kubeconfig of the test's own cluster."""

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


def render(*arguments: str | Path) -> dict[tuple[str, str], dict[str, Any]]:
    """The chart's objects, by kind and name."""
    found = filter(None, yaml.safe_load_all(helm("template", "cachelet", CHART, *arguments)))
    return {(each["kind"], each["metadata"]["name"]): each for each in found}
