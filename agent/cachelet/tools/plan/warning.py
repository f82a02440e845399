"""A doubt about the input. `plan` prints it as one line, and `check` makes a finding of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from cachelet.errors import InputError
from cachelet.policy.fields import FieldError

INVALID = "InvalidManifest"  # This one makes the command fail.


class InputWarning(NamedTuple):
    origin: str  # a folder, a file, or an object's place in one
    reason: str
    message: str
    remedy: str
    path: str = ""  # of the key in the object

    def __str__(self) -> str:
        return "; ".join(filter(None, (": ".join(filter(None, (self.origin, self.message))), self.remedy)))


def invalid(origin: str, error: InputError) -> InputWarning:
    path = error.path if isinstance(error, FieldError) else ""
    return InputWarning(origin, INVALID, str(error), "correct the manifest", path)


@contextmanager
def passing_over(origin: str, in_folder: bool, warnings: list[InputWarning]) -> Iterator[None]:
    """One broken manifest in a folder must not hide the others, so its error is kept until they are judged."""
    try:
        yield
    except InputError as error:
        if not in_folder:
            raise InputError(f"{origin}: {error}") from None
        warnings.append(invalid(origin, error))
