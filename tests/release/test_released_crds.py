"""The generated CRDs keep every rule, default, description and column that a release had."""

import pytest
import yaml

from tests.release.versions import RELEASES, install
from tests.support.paths import ROOT

# A column is for people. This one shows the released field where a status has no rounded size.
MAY_CHANGE = {"cachereservations.yaml.spec.versions[0].additionalPrinterColumns[3].jsonPath"}


def lost(released, current, path=""):
    """Yields the path of each released value that has changed. A list may grow at its end, but for `required`."""
    if isinstance(released, dict) and isinstance(current, dict):
        if not set(current.get("required", ())) <= set(released.get("required", ())):
            yield f"{path}.required"
        for key, value in released.items():
            yield from lost(value, current.get(key), f"{path}.{key}")
    elif isinstance(released, list) and isinstance(current, list) and len(current) >= len(released):
        for index, value in enumerate(released):
            yield from lost(value, current[index], f"{path}[{index}]")
    elif released != current:
        yield path


@pytest.mark.slow
@pytest.mark.parametrize("commit", RELEASES)
def test_nothing_of_a_released_crd_is_lost(commit):
    files = list((install(commit).source / "deploy/crds").iterdir())
    assert files
    for file in files:
        current = ROOT / "deploy/crds" / file.name
        changed = set(lost(yaml.safe_load(file.read_text()), yaml.safe_load(current.read_text()), file.name))
        assert changed - MAY_CHANGE == set()
