"""What we parse ourselves. Each target takes any bytes, and may fail only in its parser's own way."""

import contextlib
from unittest.mock import Mock

from cachelet.errors import InputError
from cachelet.planner.inputs import Inputs
from cachelet.planner.plan import plan
from cachelet.pod import Pod, RuntimeEvents, Source
from cachelet.policy import annotations, koordinator
from cachelet.policy.config import parse_text
from cachelet.policy.node import Policy
from cachelet.policy.workloads import all_workloads
from cachelet.resctrl import schemata
from cachelet.resctrl.hardware import discover
from cachelet.resctrl.tree import read_tree
from cachelet.runtime.nri.mux import ProtocolError
from cachelet.runtime.nri.session import Session
from cachelet.runtime.reporter import Reporter
from cachelet.runtime.sandboxes import SandboxIds
from cachelet.scheduler import protocol
from cachelet.sim.spec import simulate
from cachelet.sim.threads import FakeThreads
from tests.scheduler.offline import OfflineScheduler

_KERNEL = simulate("skx", FakeThreads())
_HARDWARE, _TREE = discover(_KERNEL), read_tree(_KERNEL)
_POLICY = Policy(parse_text("{classes: {gold: {cache: 50%}}, exclusive: {max: 2ways}}"), _HARDWARE)
_KEYS = [koordinator.ANNOTATION, annotations.CACHE, annotations.BANDWIDTH, annotations.EXCLUSIVE, annotations.CLASS]
_SCHEDULER = OfflineScheduler()
_SCHEDULER.add_node("n", "skx", "exclusive: {max: 4ways}")
_SCHEDULER.reserve("r", "n", 2, owners=[], allocatePolicy="Restricted")


def _text(data):
    return data.decode(errors="replace")


def _assert_writable(layout):
    for group in layout.groups.values():
        _KERNEL.write("schemata", schemata.render(group.schemata))


def nri(data):
    events = Mock(RuntimeEvents, **{"container_creating.return_value": None})
    session = Session(Reporter(Source.NRI, events), SandboxIds(), lambda runtime, sandboxes: None)
    with contextlib.suppress(ProtocolError):
        session.feed(data[: len(data) // 2])
        session.feed(data[len(data) // 2 :])


def schemata_text(data):
    parsed = schemata.parse(_text(data))
    assert schemata.parse(schemata.render(parsed)) == parsed


def pod_annotations(data):
    """The values of `_KEYS`, with `|` between them."""
    pod = Pod("u", "default", "p", annotations=dict(zip(_KEYS, _text(data).split("|"), strict=False)))
    _assert_writable(plan(Inputs(_POLICY, all_workloads(_POLICY, [pod]), _TREE)))


def config(data):
    with contextlib.suppress(InputError):
        _assert_writable(plan(Inputs(Policy(parse_text(_text(data)).for_node({}), _HARDWARE), (), _TREE)))


def extender(data):
    """Every verb gets it. `bind` would go on to the API server, so it is only read."""
    verbs = _SCHEDULER.extender
    for verb in (verbs.filter, verbs.prioritize, verbs.preempt, protocol.read_binding):
        with contextlib.suppress(InputError):
            reply = str(verb(data))
            assert "the plugin" not in reply or b"the plugin" in data, reply
    _SCHEDULER.failures.clear()


TARGETS = {target.__name__: target for target in (nri, schemata_text, pod_annotations, config, extender)}
