"""goresctrl's pod annotations, which name a class. They are read only under `goresctrlAnnotations: true`."""

PREFIX = "rdt.resources.beta.kubernetes.io/"
POD = f"{PREFIX}pod"
CONTAINER = f"{PREFIX}container"  # A dot and the container's name follow.
DEFAULT_CLASS = "system/default"


def names_class(key: str, value: str) -> bool:
    """goresctrl's default class is no class here. It must not be a way round `qos` or a namespace's ceiling."""
    return key in (POD, CONTAINER) and value.strip() not in ("", DEFAULT_CLASS)


def is_key(key: str) -> bool:
    return key == POD or key.startswith(f"{CONTAINER}.")
