"""The built-in profiles. `load_profile` finds one by name, or reads a file."""

import os
from dataclasses import replace
from pathlib import Path

from cachelet.errors import InputError
from cachelet.policy.document import nearest, quote
from cachelet.sim.machine import (
    COUNTERS,
    OCCUPANCY,
    TOTAL_BYTES,
    Bandwidth,
    Cache,
    Monitoring,
    Origin,
    Padding,
    Profile,
)

__all__ = ["Profile", "builtin_profiles", "load_profile"]

_MIB = 1 << 20
_TWO, _FOUR, _EIGHT = (0, 1), (0, 1, 2, 3), tuple(range(8))
_GAPS = (*range(8), *range(16, 24))

_SKX_L3 = Cache(_TWO, ways=11, size_bytes=16 * _MIB, closids=16, shareable_bits=0x600, cdp=True)
_SKX = Profile(
    "skx",
    "Intel Skylake-SP or Cascade Lake, booted with rdt=l3cat",
    Origin.RECORDED,
    l3=_SKX_L3,
    mb=Bandwidth(_TWO, closids=8, throttle_mode="max"),
    monitoring=Monitoring(_TWO, rmids=176, unit_bytes=90112),
)
_SPR_COUNTERS = Monitoring(_TWO, rmids=256, unit_bytes=65536)
_SPR = Profile(
    "spr",
    "Intel Sapphire Rapids",
    Origin.RECORDED,
    l3=Cache(_TWO, ways=15, size_bytes=16 * _MIB, closids=15, shareable_bits=0x6000, cdp=True),
    l2=Cache(_FOUR, ways=16, size_bytes=4 * _MIB, closids=8, cdp=True),
    mb=Bandwidth(_TWO, closids=15, throttle_mode="per-thread"),
    monitoring=_SPR_COUNTERS,
)
_AMD_L3 = Cache(_FOUR, ways=16, size_bytes=16 * _MIB, closids=16, min_cbm_bits=0, sparse_masks=True, cdp=True)
_AMD_MB = Bandwidth(_FOUR, closids=16, minimum=0, step=1, maximum=2048, linear=False)
_AMD_COUNTERS = Monitoring(_FOUR, rmids=256, threshold_limit=512 << 10)
_AMD = Profile("amd", "AMD EPYC Rome", Origin.RECORDED, l3=_AMD_L3, mb=_AMD_MB, monitoring=_AMD_COUNTERS)
_AMD_FEATURES = (*COUNTERS, "mbm_total_bytes_config", "mbm_local_bytes_config")
_MPAM_MB = Bandwidth(_TWO, closids=32, minimum=1, step=1)
_MPAM_L3_IDS = (1, 122)


def builtin_profiles() -> dict[str, Profile]:
    stock = replace(_SKX, name="skx-stock", description="skx without rdt=l3cat: no cache allocation", l3=None)
    return {profile.name: _with_topology(profile) for profile in (_SKX, stock, _SPR, _AMD, *_modelled())}


def _with_topology(profile: Profile) -> Profile:
    """Divides the CPUs among the L3 domains, evenly and in order."""
    if not (l3 := profile.l3):
        return profile
    each = profile.cpus // len(l3.domains)
    cpus = tuple((domain, frozenset(range(n * each, (n + 1) * each))) for n, domain in enumerate(l3.domains))
    return replace(profile, l3=replace(l3, cpus=cpus))


def _modelled() -> list[Profile]:
    def like(base: Profile, name: str, description: str) -> Profile:
        return replace(base, name=name, description=description, origin=Origin.MODELLED)

    return [
        replace(
            like(_AMD, "epyc", "AMD EPYC Milan: 8 L3 domains of 32 MiB and 8 CPUs"),
            cpus=64,
            l3=replace(_AMD_L3, domains=_EIGHT, size_bytes=32 * _MIB),
            mb=replace(_AMD_MB, domains=_EIGHT),
            monitoring=Monitoring(_EIGHT, 256),
        ),
        replace(
            like(_AMD, "amd-gaps", "AMD EPYC with ids 0-7 and 16-23, SMBA, and idle domains Unavailable"),
            cpus=128,
            l3=replace(_AMD_L3, domains=_GAPS, size_bytes=32 * _MIB),
            mb=replace(_AMD_MB, domains=_GAPS),
            other_lines=(replace(_AMD_MB, domains=_GAPS, name="SMBA"),),
            monitoring=Monitoring(_GAPS, 256, _AMD_FEATURES, idle_unavailable=True),
        ),
        replace(
            like(_AMD, "amd-abmc", "AMD EPYC with counters for 16 groups and an MB maximum of 4096"),
            mb=replace(_AMD_MB, maximum=4096),
            monitoring=Monitoring(_FOUR, 4096, _AMD_FEATURES, counted_groups=16),
            padding=Padding.NONE,
        ),
        Profile(
            "mpam",
            "Arm MPAM (Kunpeng): ids differ by resource, extra lines, all ways shareable",
            Origin.MODELLED,
            l3=Cache(_MPAM_L3_IDS, 28, 28 * _MIB, closids=32, shareable_bits=0xFFFFFFF, sparse_masks=True),
            mb=_MPAM_MB,
            other_lines=(
                replace(_MPAM_MB, name="MBHDL", minimum=0, maximum=1),
                replace(_MPAM_MB, name="MBPRI", minimum=0, maximum=7, initial=3),
                replace(_MPAM_MB, name="MBMIN", minimum=0, initial=0),
                replace(_MPAM_MB, name="L3PRI", domains=_MPAM_L3_IDS, minimum=0, maximum=3, initial=0),
            ),
            monitoring=Monitoring(_MPAM_L3_IDS, 128, (OCCUPANCY, TOTAL_BYTES), rate_domains=_TWO, pmgs=4),
            padding=Padding.ZEROS,
            other_tasks=("iommu_group:17",),
        ),
        replace(
            like(_SPR, "snc", "Intel with sub-NUMA clustering: two nodes in each L3"),
            monitoring=replace(_SPR_COUNTERS, rmids=128, unit_bytes=32768, nodes_per_domain=2),
        ),
        replace(
            like(_SKX, "hsw", "Intel Haswell: at least 2 ways in a mask, 4 CLOSIDs, no MB"),
            l3=Cache(_TWO, ways=20, size_bytes=30 * _MIB, closids=4, min_cbm_bits=2, shareable_bits=0xC0000),
            mb=None,
            monitoring=Monitoring(_TWO, 48, (OCCUPANCY,), unit_bytes=49152),
        ),
        replace(
            like(_SKX, "old-kernel", "skx without comma lists, rename or cpu_resctrl_groups"),
            comma_lists=False,
            rename=False,
            cpu_resctrl_groups=False,
            missing_files=("sparse_masks", "thread_throttle_mode"),
        ),
        replace(like(_SPR, "l2-only", "L2 allocation and nothing else"), l3=None, mb=None, monitoring=None),
        replace(like(_AMD, "mb-only", "AMD bandwidth limits and monitoring, without L3"), l3=None),
        replace(like(_SKX, "monitor-only", "Monitoring alone: no schemata and no control groups"), l3=None, mb=None),
        replace(like(_SKX, "control-only", "L3 and MB without monitoring"), monitoring=None),
        replace(like(_SKX, "no-size", "skx without the size file"), missing_files=("size",)),
    ]


def load_profile(name_or_path: str) -> Profile:
    """A built-in name wins over a file of the same name, which `./NAME` reaches."""
    known = builtin_profiles()
    if name_or_path in known:
        return known[name_or_path]
    if name_or_path == "-" or "/" in name_or_path or "." in name_or_path or os.path.isfile(name_or_path):
        from cachelet.sim.profile_file import read_profile

        return read_profile(Path(name_or_path))
    raise InputError(f"no profile or file is named {quote(name_or_path)}; {nearest(name_or_path, known)}")
