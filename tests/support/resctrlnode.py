"""The ResctrlNode that an agent would publish for a layout, without an agent."""

import json

from msgspec.structs import replace

from cachelet.api.document import to_json
from cachelet.api.status import KubernetesStatus
from cachelet.control.report import node_report
from cachelet.control.state import NodeState
from cachelet.kube.api import format_time
from cachelet.kube.publisher import resctrl_node_status


def published_status(layout, tree, heartbeat_time):
    state = NodeState(layout, {name: group.schemata for name, group in tree.items()}, {}, (), 0, config_pending=False)
    node = replace(node_report(state, "none"), version="test", kubernetes=KubernetesStatus("", "AtStart"))
    status = to_json(resctrl_node_status(node))
    status["agent"]["heartbeatTime"] = format_time(heartbeat_time)
    return json.loads(json.dumps(status))
