import resource
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def no_free_descriptors(pid: int = 0, limit: int = 0) -> Iterator[None]:
    """The process keeps its descriptors and can open no more. `poll` refuses more descriptors than `limit`."""
    before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, before)
