"""python -m tests.fuzz TARGET [libFuzzer's arguments]"""

import logging
import sys

import atheris

with atheris.instrument_imports(include=["cachelet"]):
    from tests.fuzz.targets import TARGETS

logging.disable()
atheris.Setup([sys.argv[0], *sys.argv[2:]], TARGETS[sys.argv[1]])
atheris.Fuzz()
