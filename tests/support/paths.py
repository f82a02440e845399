"""Where the checkout and the downloaded components are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
LARGE_SKX = str(ROOT / "tests/data/large-skx.yaml")  # 11 ways of 3.25Mi
LAB = Path(os.environ.get("LAB") or _CACHE / "cachelet-lab").resolve()
KUBERNETES = LAB / os.environ.get("CACHELET_KUBERNETES", "kubernetes")  # hack/test-versions sets the variable
