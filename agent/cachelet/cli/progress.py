"""A progress bar on standard error, for work that turns out to be long."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from cachelet.cli import output
from cachelet.text import printable
from cachelet.tools.plan.manifests import Progress, no_progress

_QUIET_SECONDS = 0.5
_REFRESH_SECONDS = 0.1


@contextmanager
def shown() -> Iterator[Progress]:
    """Only a terminal gets the bar, and it is erased at the end."""
    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich import progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
    )
    bar = progress.Progress(*columns, console=output.console(stderr=True), transient=True, redirect_stdout=False)
    task, due, last = bar.add_task(""), time.monotonic() + _QUIET_SECONDS, ""

    def report(what: str, done: int, total: int) -> None:
        nonlocal due, last
        if time.monotonic() >= due or (bar.live.is_started and what != last):
            due, last = time.monotonic() + _REFRESH_SECONDS, what
            bar.update(task, description=printable(what), completed=done, total=max(total, 1))
            if not bar.live.is_started:
                stack.enter_context(bar)

    with ExitStack() as stack:
        yield report
