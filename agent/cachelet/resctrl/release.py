"""What a kernel's release, such as `6.1.0-25-amd64`, suggests about resctrl.

Distributions backport changes, so this serves only reports. The agent goes by what the kernel does.
"""

import re

# By stable series, the first release with "x86/resctrl: Avoid overflow in MB settings in bw_validate()".
_STOPPED_ROUNDING = {(5, 15): 170, (6, 1): 115, (6, 6): 59, (6, 11): 6}


def rounds_mibps(release: str) -> bool:
    if not (version := _version(release)) or version[:2] >= (6, 12):
        return False
    fixed = _STOPPED_ROUNDING.get(version[:2])
    return fixed is None or version[2] < fixed


def lacks_rename(release: str) -> bool:
    version = _version(release)
    return version is not None and version[:2] < (6, 5)


def _version(release: str) -> tuple[int, int, int] | None:
    match = re.match(r"([0-9]{1,4})\.([0-9]{1,4})(?:\.([0-9]{1,4}))?", release)
    return (int(match[1]), int(match[2]), int(match[3] or 0)) if match else None
