"""The error of every request to the API server."""

from http import HTTPStatus

from cachelet.errors import OperationError


class ApiError(OperationError):
    """`status` is HTTP's, or 0 if there was no answer, in which case a write may still have happened."""

    def __init__(self, status: int, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after  # The server asks for a pause of this many seconds.

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later with no change to the cluster's settings."""
        return self.status in (0, HTTPStatus.TOO_MANY_REQUESTS) or self.status >= HTTPStatus.INTERNAL_SERVER_ERROR


def cause_of(error: BaseException) -> str:
    """Returns the innermost error's message. urllib3's messages hold addresses of objects, which vary."""
    while inner := error.__cause__ or next((a for a in error.args if isinstance(a, BaseException)), None):
        error = inner
    return " ".join(str(getattr(error, "strerror", None) or error).split())
