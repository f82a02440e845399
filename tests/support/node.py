"""A node in memory: the real resctrl hook and simulator, with made-up threads, cgroups and time, on one thread."""

import errno
import os
from collections.abc import Callable
from itertools import count
from pathlib import Path

from cachelet.api.document import to_json
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.control.reconciler import ExecEvents
from cachelet.hooks.interface import Update
from cachelet.hooks.resctrl import ResctrlHook
from cachelet.pod import Pod
from cachelet.policy.config import parse_text
from cachelet.resctrl import schemata
from cachelet.resctrl.tree import path_of, read_tree
from cachelet.service.loop import EventLoop
from cachelet.sim.kernel import SimulatedResctrl
from cachelet.sim.profiles import load_profile
from cachelet.sim.threads import FakeThreads
from cachelet.status.store import StatusStore

KOORDINATOR = "node.koordinator.sh/resctrl"
_ages = count(1)


def pod(name, namespace="default", priority=0, qos="", koordinator=None, annotations=None, labels=None, **ours):
    """`pod("a", cache="25%", class_="gold")`. Its uid is its name, and it is younger than every pod before it."""
    annotations = {**(annotations or {}), **{f"cachelet.io/{key.rstrip('_')}": value for key, value in ours.items()}}
    if koordinator is not None:
        annotations[KOORDINATOR] = koordinator
    return Pod(name, namespace, name, labels or {}, annotations, qos=qos, priority=priority, created=next(_ages))


class Killed(BaseException):
    """Ends the agent in the middle of what it does, as SIGKILL would."""


class Cgroups:
    def __init__(self):
        self.members = {}
        self.on_listing = lambda: None

    def find(self, uid, parent):
        return uid if uid in self.members else None

    def threads(self, folder):
        listed = set(self.members[folder]) if folder in self.members else None
        self.on_listing()
        return listed

    def children(self, folder):
        """A container's folder is the key `UID/ID`. Its threads are among the pod's too."""
        return {key.partition("/")[2]: key for key in self.members if key.startswith(f"{folder}/")}

    def find_container(self, folder, container):
        return next(filter(None, map(self.children(folder).get, container.ids)), None)

    def pod_threads(self, uid, parent):
        return self.threads(uid) or set()

    def is_plain_tree(self):
        return True


class Tap:
    """The agent's way to the kernel. It records every operation that changes something, and can fail one."""

    def __init__(self, kernel):
        self._kernel = kernel
        self.operations = []
        self.before: Callable[..., None] = lambda *operation: None
        self.before_read: Callable[..., None] = lambda *operation: None
        self.after: Callable[..., None] = lambda *operation: None

    def __getattr__(self, name):
        method = getattr(self._kernel, name)
        if name not in ("write", "mkdir", "rmdir", "rename"):
            return lambda *arguments: self.before_read(name, *arguments) or method(*arguments)

        def tapped(*arguments):
            self.operations.append((name, *arguments))
            self.before(name, *arguments)
            method(*arguments)
            self.after(name, *arguments)

        return tapped

    def fail(self, code: int, when: Callable[..., bool]):
        def before(*operation):
            if when(*operation):
                raise OSError(code, os.strerror(code))

        self.before = before

    def heal(self):
        self.before = lambda *operation: None


class StrictEventLoop(EventLoop):
    """Lets an exception through, where the real one would log it and go on."""

    def log_error(self, error):
        raise error


class SimulatedNode:
    loop_class = StrictEventLoop

    def __init__(self, profile="skx", config="", folder: Path | None = None, start=True):
        self.throttles = {}
        name, _, options = profile.partition(":") if isinstance(profile, str) else (profile, "", "")
        self.now = 0.0
        self.threads = FakeThreads()
        machine = load_profile(name) if isinstance(name, str) else name
        self.kernel = SimulatedResctrl(machine, [options], threads=self.threads, clock=lambda: self.now)
        self.tap = Tap(self.kernel)
        self.cgroups = Cgroups()
        self.config = parse_text(config)
        self.pods = {}
        self.reservations = ()
        self.hook = None
        self._socket = folder and folder / "cachelet.sock"
        self.backup = DefaultGroupBackup(self._socket)
        if start:
            self.start()

    def start(self, complete=True, report=True):
        """Start the agent. With `report`, a source then lists the pods."""
        self.loop = self.loop_class(lambda: self.now)
        self.backup = DefaultGroupBackup(self._socket) if self._socket else self.backup
        self.status = StatusStore([ResctrlHook.name])
        self.hook = ResctrlHook(self.loop, self.status, self.tap, self.cgroups, self.backup, ExecEvents.NONE)
        self.hook.start()
        self.complete = False
        self.send({})
        self.complete = complete
        if report:
            self.send(self.pods)

    def stop(self):
        self.hook.close()
        self.hook = None

    def restart(self, **how):
        self.stop()
        self.start(**how)

    def send(self, pods, urgent=False):
        if self.hook:
            for uid, each in pods.items():
                self.status.set_pod(uid, each)
            self.hook.apply(
                Update(
                    self.config,
                    dict(pods),
                    set(pods) if urgent else set(),
                    complete=self.complete,
                    reservations=self.reservations,
                    throttles=self.throttles,
                )
            )
            self.wait(0)

    def wait(self, seconds=0.05):
        """Let time pass, with the loop running."""
        end = self.now + seconds
        for _ in range(100_000):
            if not self.hook or not self.loop.step():
                if self.now >= end:
                    return
                self.now = min(end, self.now + max(0.01, seconds / 200))
        raise OSError(errno.ELOOP, "the loop never comes to rest")

    def sweep(self):
        self.loop.in_background("sweep", self.hook.sweep())
        self.wait(0)

    def run(self, *pods, threads=2):
        """Start pods, or edit running ones."""
        for each in pods:
            if each.uid not in self.cgroups.members:
                self.cgroups.members[each.uid] = {self.threads.spawn() for _ in range(threads)}
            self.pods[each.uid] = each
            self.send({each.uid: each}, urgent=True)

    def end(self, *uids):
        for uid in uids:
            for tid in self.cgroups.members.pop(uid):
                self.threads.exit(tid)
            del self.pods[uid]
            self.send({uid: None})

    def configure(self, text):
        self.config = parse_text(text)
        self.send({})

    def reserve(self, *reservations):
        self.reservations = reservations
        self.send({})

    def throttle(self, uid, *throttles):
        """Without any, it lifts those of the pod."""
        self.throttles = {uid: throttles} if throttles else {}
        self.send({})
        self.wait()

    def tids(self, uid):
        return sorted(self.cgroups.members[uid])

    def where(self, uid):
        """The (control group, monitoring group) of each of a pod's threads, according to the kernel."""
        return {self.membership(tid) for tid in self.cgroups.members[uid]}

    def membership(self, tid):
        if found := self.kernel.membership(tid):
            return tuple(found)
        tree = self.tree()
        leaves = [(name, monitor) for name, group in tree.items() for monitor in group.monitors]
        places = leaves + [(name, "") for name in tree]
        return next(place for place in places if str(tid) in self.kernel.read(path_of(*place, "tasks")).split())

    def group_of(self, uid):
        ((control, _),) = self.where(uid)
        return control

    def tree(self):
        return read_tree(self.kernel)

    def groups(self):
        return sorted(name for name in self.tree() if name)

    def values(self, group):
        """A group's schemata in a few words, such as `L3=f MB=30`."""
        return schemata.summarize(dict(sorted(self.tree()[group].schemata.items())))

    def gets(self, uid):
        return self.values(self.group_of(uid))

    def report(self, uid):
        return self.status.report(ResctrlHook.name, uid)

    def outcome(self, uid):
        outcome = self.report(uid).outcome
        return f"{outcome.state} {outcome.reason}".strip()

    def message(self, uid):
        return self.report(uid).outcome.message

    @property
    def layout(self):
        return self.hook.manager.layout

    @property
    def counters(self):
        return to_json(self.status.node().counters)
