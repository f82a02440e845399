"""One list of a pod's containers. The API server knows them all but lags, and a runtime names one at a time."""

from dataclasses import replace

from cachelet.pod import Container, Pod

_MAX_FROM_RUNTIME = 256


def updated(known: tuple[Container, ...], reported: tuple[Container, ...]) -> tuple[Container, ...]:
    """What a runtime has said so far, after one more event. A report without an id leaves the known id."""
    by_name = {container.name: container for container in known}
    by_name |= {each.name: each for each in reported if each.ids or each.name not in by_name}
    return tuple(by_name.values())[-_MAX_FROM_RUNTIME:]


def merged(from_api: Pod | None, from_runtime: Pod | None) -> tuple[Container, ...]:
    reported = {container.name: container for container in from_runtime.containers} if from_runtime else {}
    listed = [
        _with_latest_run(each, reported.pop(each.name, None)) for each in (from_api.containers if from_api else ())
    ]
    return (*listed, *reported.values())


def _with_latest_run(listed: Container, reported: Container | None) -> Container:
    """Either source may be behind. A run that the API server does not know of has not finished."""
    if reported is None or reported.ids in ((), listed.ids):
        return listed
    return replace(listed, ids=(*reported.ids, *listed.ids), finished=False)
