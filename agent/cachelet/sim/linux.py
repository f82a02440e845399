"""What differs between the versions of Linux that the simulator is tested against."""

from dataclasses import replace

from cachelet.sim.machine import Linux, Padding, Profile


def on_kernel(profile: Profile, kernel: Linux) -> Profile:
    """The same machine under another kernel. What no key of a profile describes follows from `kernel` itself."""
    old = kernel is Linux.V6_1
    missing = [name for name in profile.missing_files if name != "sparse_masks"]
    return replace(
        profile,
        kernel=kernel,
        comma_lists=not old,
        rename=not old,
        missing_files=(*missing, "sparse_masks") if old else tuple(missing),
        padding=Padding.NONE if kernel is Linux.V7_2 else Padding.SPACES,
    )
