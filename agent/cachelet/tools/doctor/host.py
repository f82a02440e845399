"""Reading the host's files and processes below a root folder, which in a container is /proc/1/root."""

import os
from functools import cached_property
from pathlib import Path


class Host:
    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, absolute: str) -> Path:
        return self.root / absolute.lstrip("/")

    def glob(self, pattern: str) -> list[str]:
        try:
            return sorted(f"/{path.relative_to(self.root)}" for path in self.root.glob(pattern.lstrip("/")))
        except (OSError, ValueError):
            return []

    def read(self, absolute: str) -> str:
        """Returns an empty text if the file cannot be read."""
        try:
            return self.path(absolute).read_text(encoding="utf-8", errors="replace")
        except OSError:
            return ""

    @cached_property
    def cpu_flags(self) -> frozenset[str]:
        lines = (line.partition(":") for line in self.read("/proc/cpuinfo").splitlines())
        return frozenset(next((flags.split() for name, _, flags in lines if name.strip() == "flags"), ()))

    @cached_property
    def rdt_options(self) -> frozenset[str]:
        """The options of `rdt=` on the kernel's command line, such as `l3cat` and `!mba`."""
        words = (word.removeprefix("rdt=") for word in self.read("/proc/cmdline").split() if word.startswith("rdt="))
        return frozenset(option for word in words for option in word.split(","))

    @cached_property
    def _commands(self) -> list[list[str]]:
        try:
            pids = list(filter(str.isdigit, os.listdir(self.path("/proc"))))
        except OSError:
            return []
        return [self.read(f"/proc/{pid}/cmdline").split("\0") for pid in pids]

    def command_of(self, program: str) -> list[str] | None:
        return next((words for words in self._commands if os.path.basename(words[0]) == program), None)
