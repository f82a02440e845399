"""When to look at the config file: often while its folder changes, and else seldom."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from inotify_simple import INotify, flags

from cachelet.service.loop import EventLoop

BUSY_INTERVAL = 0.5
QUIET_INTERVAL = 30.0  # for changes that cause no event: a network file system, or a link further up the path
_CHANGES = flags.MODIFY | flags.ATTRIB | flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO


class ConfigWatch:
    def __init__(self, path: Path, loop: EventLoop, poll: Callable[[], bool]) -> None:
        """`poll` looks at the file, and returns whether it is as at the last look."""
        self._path, self._loop, self._poll = path, loop, poll
        self._inotify: INotify | None = None
        self._loop.later("config", 0, self._look)

    def close(self) -> None:
        if self._inotify:
            self._loop.ignore(self._inotify.fileno())
            self._inotify.close()
            self._inotify = None

    def _look(self) -> None:
        self._loop.later("config", QUIET_INTERVAL, self._look)
        watched = self._watch()  # first, so that no change falls between the two
        if not self._poll() or not watched:
            self._look_soon()

    def _watch(self) -> bool:
        """Set up the watches again, as a symlink may have changed. Returns whether that worked.

        The file is watched besides its folder, which gets no events for a file that is bind-mounted.
        """
        self.close()
        with suppress(OSError):
            self._inotify = INotify()
            for place in (self._path.parent, Path(os.path.realpath(self._path)).parent, self._path):
                self._inotify.add_watch(place, _CHANGES | flags.MOVE_SELF)
            self._loop.on_readable(self._inotify.fileno(), self._look_soon)
            return True
        return False

    def _look_soon(self) -> None:
        self.close()
        self._loop.later("config", BUSY_INTERVAL, self._look)
