"""Asking a running agent for its documents. It may be of an older or a newer release."""

from typing import Any

import msgspec

from cachelet.api.document import D, from_json
from cachelet.api.status import NodeStatus
from cachelet.api.usage import Usage
from cachelet.runtime.client import AgentClient, QueryFailed


def decode(kind: type[D], reply: dict[str, Any]) -> D:
    try:
        return from_json(kind, reply)
    except msgspec.ValidationError as error:
        raise QueryFailed(
            f"the agent's answer cannot be read: {error}", "use the `cachelet` command of the agent's version"
        ) from error


def read_status(client: AgentClient) -> NodeStatus:
    return decode(NodeStatus, client.status())


def read_usage(client: AgentClient) -> Usage:
    return decode(Usage, client.usage())
