"""Whether a pod has ended. A source's stop, deletion or shorter list only makes us ask the kernel.

A pod has ended when it has no thread and will not run again. kubelet keeps a pod's cgroup from before its first
sandbox until after its last, so an empty cgroup tells that a sandbox is being made, or that an image is being pulled.
"""

import logging
import os
from dataclasses import dataclass, replace

from cachelet.control.cgroups import Cgroups

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class EndingPod:
    """A pod that a source has called stopped or gone, and that no runtime has called running since."""

    uid: str
    cgroup_parent: str = ""
    in_api: bool = False  # The API server has it as unfinished.
    kept_by_kubelet: bool = False  # kubelet made it, and the API server has not called it gone.
    cgroup: str | None = None  # the folder in which it was last found
    empty: bool = False  # It had no thread when it was last looked at.


def still_present(pod: EndingPod, cgroups: Cgroups) -> EndingPod | None:
    """Returns the pod as it is now, or None if it has ended. A pod that cannot be looked at is present."""
    try:
        folder = pod.cgroup if pod.cgroup and os.path.isdir(pod.cgroup) else cgroups.find(pod.uid, pod.cgroup_parent)
        if folder is None:
            # If a cgroup that we saw has gone, kubelet is done with the pod, though the API server may be away.
            return replace(pod, empty=True) if pod.in_api and pod.cgroup is None else None
        empty = not cgroups.threads(folder)
    except OSError as error:
        log.debug("cannot tell whether the pod with uid %s has ended: %s", pod.uid, error)
        return pod
    will_run_again = pod.in_api or pod.kept_by_kubelet
    return replace(pod, cgroup=folder, empty=empty) if will_run_again or not empty else None
