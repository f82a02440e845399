"""Logs: one line per event, plain or JSON, whatever text a pod put into it.

Logging never blocks. Standard error can be a pipe that nobody reads, so only one thread writes to it, and lines that
do not fit in that thread's queue are dropped and counted.
"""

import json
import logging
import os
import select
import sys
import threading
from datetime import UTC, datetime
from queue import SimpleQueue

from cachelet.text import printable

log = logging.getLogger(__name__)

_QUEUE_BYTES = 1 << 20
_WRITE_BYTES = 16 << 10
_STALL_TIMEOUT = 2.0


class _OneLine(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, part, message = record.levelname.lower(), record.name.removeprefix("cachelet."), record.getMessage()
        if record.exc_info:
            message += f": {self.formatException(record.exc_info)}"
        if self._as_json:
            return json.dumps({"time": time, "level": level, "logger": part, "message": message})
        return f"{time} {level:<7} {printable(message)}"


class _QueuedWriter(logging.Handler):
    """Writes to the descriptor, because a thread that is stuck inside `sys.stderr` holds a lock that exit needs.

    The standard QueueListener does not do: it bounds lines rather than bytes, and stopping it waits without a limit.
    """

    def __init__(self, fd: int, encoding: str, formatter: logging.Formatter) -> None:
        super().__init__()
        self.setFormatter(formatter)
        self._fd, self._encoding = fd, encoding
        self._queue: SimpleQueue[bytes] = SimpleQueue()
        self._progress = threading.Condition()
        # Callers change these two under the handler's lock.
        self._bytes_queued = self._lines_refused = 0
        # Only the writer's thread changes these three.
        self._bytes_done = self._lines_failed = self._lines_reported = 0
        threading.Thread(target=self._run, name="log", daemon=True).start()

    @property
    def dropped(self) -> int:
        return self._lines_refused + self._lines_failed

    def emit(self, record: logging.LogRecord) -> None:
        if self._bytes_queued - self._bytes_done >= _QUEUE_BYTES:
            self._lines_refused += 1
            return
        try:
            line = self._encode(record)
        except Exception as error:  # `handleError` would write to standard error on the caller's thread.
            line = self._own_line("cannot format the line of %s:%d: %r", record.pathname, record.lineno, error)
        self._bytes_queued += len(line)
        self._queue.put(line)

    def drain(self) -> bool:
        """Wait for the lines queued so far, for as long as the reader takes some. Returns whether all are written."""
        target = self._bytes_queued
        with self._progress:
            while self._bytes_done < target:
                if not self._progress.wait(_STALL_TIMEOUT):
                    return False
        return True

    def flush(self) -> None:
        """`logging` calls this at exit."""
        self.drain()

    def _encode(self, record: logging.LogRecord) -> bytes:
        return f"{self.format(record)}\n".encode(self._encoding, "backslashreplace")

    def _own_line(self, message: str, *args: object) -> bytes:
        return self._encode(log.makeRecord(log.name, logging.WARNING, "", 0, message, args, None))

    def _run(self) -> None:
        while True:
            # Lines go in batches, because after each write this thread waits its turn for the interpreter's lock.
            batch = self._queue.get()
            while len(batch) < _WRITE_BYTES and not self._queue.empty():
                batch += self._queue.get()
            self._lines_failed += self._write(batch).count(b"\n")
            if count := self.dropped - self._lines_reported:
                notice = self._own_line("dropped %d log lines, because standard error did not take them", count)
                self._lines_reported += 0 if self._write(notice) else count
            with self._progress:
                self._bytes_done += len(batch)
                self._progress.notify_all()

    def _write(self, data: bytes) -> bytes:
        """Returns what could not be written, as when the reader has gone or the disk is full."""
        while data:
            try:
                data = data[os.write(self._fd, data) :]
            except BlockingIOError:  # Whoever started us has made the descriptor non-blocking.
                select.select([], [self._fd], [])
            except OSError:
                break
        return data


def configure(level: str, as_json: bool) -> None:
    stream = sys.__stderr__  # This is None if the process was started without one.
    handler = _QueuedWriter(stream.fileno(), stream.encoding, _OneLine(as_json)) if stream else logging.NullHandler()
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("cachelet").setLevel(level.upper())
    logging.getLogger("pyroute2").setLevel(logging.ERROR)  # On import it warns of kernel parts that we may not need.
    logging.captureWarnings(True)
    threading.excepthook = _log_thread_error


def dropped_lines() -> int:
    """How many lines standard error has not taken since `configure`."""
    return sum(writer.dropped for writer in _writers())


def flush() -> bool:
    """Wait until the log is written. Returns False if standard error takes no more, so that a `print` would hang."""
    return all(writer.drain() for writer in _writers())


def _writers() -> list[_QueuedWriter]:
    return [handler for handler in logging.getLogger().handlers if isinstance(handler, _QueuedWriter)]


def _log_thread_error(failure: threading.ExceptHookArgs) -> None:
    log.critical("a thread has ended with an internal error", exc_info=failure.exc_value)
