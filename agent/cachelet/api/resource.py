"""What every custom resource of cachelet has around its spec and its status."""

from typing import Any

from cachelet.api.document import Document


class OwnerReference(Document, frozen=True):
    kind: str = ""
    uid: str = ""
    controller: bool = False


class ObjectMeta(Document, frozen=True):
    name: str
    uid: str = ""
    resource_version: str = "0"
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    owner_references: tuple[OwnerReference, ...] = ()


class CustomResource(Document, frozen=True):
    """The spec and the status are decoded in a second step, so that an error in them can name the object."""

    metadata: ObjectMeta
    spec: dict[str, Any] | None = None
    status: dict[str, Any] | None = None
