"""Requeueing a pod by annotating it. kube-scheduler then tries it again at once, and a Binding in flight fails."""

import time
from http import HTTPStatus

from cachelet.kube.api import Api, ApiError, Json, path_of
from cachelet.kube.events import Subject

# Not under cachelet.io/, where the agent reports every key that it does not know.
ANNOTATION = "scheduler.cachelet.io/retry"


def get_pod(api: Api, pod: Subject) -> Json | None:
    """None if it is gone, also when another pod has its name now."""
    try:
        found = api.get(path_of("v1", "pods", pod.name, pod.namespace))
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return None
        raise
    return found if found["metadata"]["uid"] == pod.uid else None


def requeue(api: Api, pod: Subject) -> Json | None:
    """The pod afterwards, or None if it is gone. One that is bound is left as it is.

    If it comes back unbound, it stays so: our Bindings name the version of the pod that they were made for.
    """
    found = get_pod(api, pod)
    if found is None or found["spec"].get("nodeName"):
        return found
    metadata = {
        "resourceVersion": found["metadata"]["resourceVersion"],
        "annotations": {ANNOTATION: f"{time.time():.3f}"},
    }
    try:
        return api.patch(path_of("v1", "pods", pod.name, pod.namespace), {"metadata": metadata})
    except ApiError as error:
        if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
            raise
    return get_pod(api, pod)  # Somebody else changed it, which has the same effect.
