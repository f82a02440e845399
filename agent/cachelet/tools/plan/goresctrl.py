"""Warnings about goresctrl's annotations, under a config that does not read them."""

from collections.abc import Iterable, Iterator

from cachelet.pod import Pod
from cachelet.policy import goresctrl
from cachelet.policy.annotations import CLASS
from cachelet.policy.config import Config
from cachelet.tools.plan.pods import REPLICA_MARK


def unread_keys(pods: Iterable[Pod], config: Config) -> Iterator[str]:
    """Only the first of an object's replicas is named."""
    for pod in () if config.goresctrl_annotations else pods:
        for key in sorted(filter(goresctrl.is_key, pod.annotations)) if REPLICA_MARK not in pod.name else ():
            ours = CLASS if key == goresctrl.POD else CLASS + key.removeprefix(goresctrl.CONTAINER)
            yield f"{pod.key}: {key} is not read; change it to {ours}, or set goresctrlAnnotations: true in the config"
