"""The API server as the plugin's user sees it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus

from cachelet.errors import OperationError
from cachelet.kube.api import Api, ApiError, Json, path_of
from cachelet.kube.pods import UNFINISHED

VIEW_ROLE = "the ClusterRole cachelet-view"


class Refused(OperationError):
    """The user lacks a right. The API server's message names its verb and its resource."""


@dataclass(frozen=True)
class Cluster:
    api: Api
    namespace: str
    agent_namespace: str
    timeout: float  # for one answer of an agent

    def get(self, path: str) -> Json:
        with naming_the_role(VIEW_ROLE):
            return self.api.get(path)

    def find(self, path: str) -> Json | None:
        try:
            return self.get(path)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def items(self, path: str, **query: object) -> Iterator[Json]:
        with naming_the_role(VIEW_ROLE):
            for page in self.api.pages(path, **query):
                yield from page.get("items") or ()

    def pods(self, namespace: str = "", selector: str = "", node: str = "") -> Iterator[Json]:
        """Those that have not finished. An empty argument selects all."""
        fields = UNFINISHED + (f",spec.nodeName={node}" if node else "")
        return self.items(path_of("v1", "pods", namespace=namespace), labelSelector=selector, fieldSelector=fields)


@contextmanager
def naming_the_role(role: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status == HTTPStatus.UNAUTHORIZED:
            raise Refused(f"you must be logged in to the server ({error})") from error
        if error.status == HTTPStatus.FORBIDDEN and 'cannot impersonate resource "' in str(error):
            raise Refused(str(error)) from error
        if error.status == HTTPStatus.FORBIDDEN and " cannot " in str(error):  # Admission refuses in other words.
            raise Refused(f"{error}; {role} gives that right") from error
        raise


def key_of(pod: Json) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def node_of(pod: Json) -> str:
    """Empty if it is not scheduled."""
    return str(pod["spec"].get("nodeName", ""))
