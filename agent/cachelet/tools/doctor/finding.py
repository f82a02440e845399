"""The result of one check."""

from enum import StrEnum
from typing import NamedTuple


class Level(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"  # it could not be checked
    WARNING = "warning"  # cachelet works, with less
    PROBLEM = "problem"


class Finding(NamedTuple):
    check: str  # public: scripts match on it
    level: Level
    message: str
    remedy: str = ""
