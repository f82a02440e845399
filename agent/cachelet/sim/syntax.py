"""Parses and prints numbers and CPU sets as the kernel does, which is stricter than Python."""

import errno
import os
import re
from collections.abc import Iterator

from cachelet.resctrl import masks

SPACE = " \t\n\v\f\r"
_DIGITS = {10: re.compile(r"\+?([0-9]+)\n?"), 16: re.compile(r"\+?(?:0[xX])?([0-9a-fA-F]+)\n?")}
_C_LITERAL = re.compile(r"([-+]?)(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([1-9][0-9]*))\n?")
_CPU_RANGE = re.compile(r"(?:(?i:all)|([0-9]+|N)(?:-([0-9]+|N))?)(?::([0-9]+|N)/([0-9]+|N))?")


class SyscallError(Exception):
    """An errno, and what the kernel adds to `info/last_cmd_status` with it."""

    def __init__(self, code: int, status: str = "") -> None:
        super().__init__(os.strerror(code))
        self.code, self.status = code, status


def invalid(status: str) -> SyscallError:
    return SyscallError(errno.EINVAL, status + "\n")


def unsigned(text: str, base: int, bits: int = 64) -> int | None:
    match = _DIGITS[base].fullmatch(text)
    return value if match and (value := int(match[1], base)) < 1 << bits else None


def c_literal(text: str) -> int | None:
    """Parses an integer, which is hex after `0x` and octal after `0`."""
    if not (match := _C_LITERAL.fullmatch(text)):
        return None
    value = int(match[2], 16) if match[2] else int(match[3], 8) if match[3] else int(match[4])
    return -value if match[1] == "-" else value


def fields(text: str, separator: str) -> Iterator[str]:
    """A final separator is allowed."""
    parts = text.split(separator)
    return iter(parts if parts[-1] else parts[:-1])


def parse_cpu_list(text: str, cpus: int) -> int:
    chosen = 0
    for part in re.findall(r"[^,\s]+", text.lstrip(SPACE + ",").partition("\n")[0]):
        if not (match := _CPU_RANGE.fullmatch(part)) or (match[3] and match[1] and not match[2]):
            raise _bad_cpus(errno.EINVAL)
        written = [match[1] or "0", match[2] or match[1] or "N", match[3] or "1", match[4] or "1"]
        first, last, used, period = numbers = [cpus - 1 if word == "N" else int(word) for word in written]
        if max(numbers) >= 1 << 32:
            raise _bad_cpus(errno.EOVERFLOW)
        if first > last or not period or used > period:
            raise _bad_cpus(errno.EINVAL)
        if last >= cpus:
            raise _bad_cpus(errno.ERANGE)
        chosen |= sum(1 << cpu for cpu in range(first, last + 1) if (cpu - first) % period < used)
    return chosen


def parse_cpu_mask(text: str, cpus: int) -> int:
    chosen = 0
    for word in (words := re.findall(r"[^,\s]+", text.partition("\n")[0])):
        if not re.fullmatch(r"[0-9a-fA-F]+", word):
            raise _bad_cpus(errno.EINVAL)
        if len(word) > 8:
            raise _bad_cpus(errno.EOVERFLOW)
        chosen = chosen << 32 | int(word, 16)
    if chosen >> cpus or len(words) > masks.ceil_div(cpus, 32):
        raise _bad_cpus(errno.EOVERFLOW)
    return chosen


def _bad_cpus(code: int) -> SyscallError:
    return SyscallError(code, "Bad CPU list/mask\n")


def cpu_list(chosen: int) -> str:
    return ",".join(f"{start}-{end - 1}" if end - start > 1 else str(start) for start, end in masks.runs(chosen))


def cpu_mask(chosen: int, cpus: int) -> str:
    digits = f"{chosen:0{masks.ceil_div(cpus, 4)}x}"
    return ",".join(reversed([digits[max(0, end - 8) : end] for end in range(len(digits), 0, -8)]))
