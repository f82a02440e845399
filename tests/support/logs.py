"""A pytest plugin that shows, beside a failure, what background processes logged during that test."""

from collections.abc import Generator
from pathlib import Path

import pytest

_LINES = 80
_offsets: dict[Path, int] = {}


def show_on_failure(log: Path) -> None:
    _offsets.setdefault(log, 0)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup() -> None:
    for log in _offsets:
        _offsets[log] = log.stat().st_size if log.exists() else 0


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        for log, offset in _offsets.items():
            if log.exists() and (lines := log.read_bytes()[offset:].decode(errors="replace").splitlines()):
                report.sections.append((log.name, "\n".join(lines[-_LINES:])))
    return report
