"""`cachelet run --simulate`, noting when it was in a resctrl call. At exit that goes to `calls` beside its socket."""

import sys
import time
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cachelet.cli.main import main
from cachelet.sim.kernel import SimulatedResctrl

_CALLS = ("read", "write", "listdir", "folders", "mkdir", "rmdir", "rename", "membership")
_times = array("q")


def _timed(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        began = time.time_ns()
        try:
            return method(*arguments)
        finally:
            _times.extend((began, time.time_ns()))

    return call


if __name__ == "__main__":
    for name in _CALLS:
        setattr(SimulatedResctrl, name, _timed(getattr(SimulatedResctrl, name)))
    try:
        main()
    finally:
        Path(sys.argv[sys.argv.index("--socket") + 1]).with_name("calls").write_bytes(_times.tobytes())
