"""The control manager, which is the one writer to resctrl. It decides when to plan, and applies each plan.

All its work goes through one queue. The key NODE plans and writes the control groups, and a pod's uid moves that
pod's threads. A key that fails is retried with back-off, and reported meanwhile.
"""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from cachelet.control.assigner import Assignment
from cachelet.control.cgroups import Cgroups
from cachelet.control.cpusets import Cpusets
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.control.mount import Mount, assignment_of
from cachelet.control.planning import NodePlanner, NodeSpec
from cachelet.control.pod_workloads import changes_plan, is_only_container_news, with_finished_containers
from cachelet.control.publisher import NOT_PLANNED, Listeners, Snapshot, StatePublisher
from cachelet.control.store import Locked, Store
from cachelet.files import describe, is_shortage
from cachelet.planner.layout import Cap, Layout, adopt
from cachelet.pod import Pod
from cachelet.resctrl import names
from cachelet.resctrl.hardware import Hardware, NoResctrl, discover
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.schemata import BANDWIDTH
from cachelet.resctrl.tree import DEFAULT
from cachelet.service.loop import EventLoop
from cachelet.service.queue import Retry, WorkQueue
from cachelet.status.counts import Counts, RepairKind
from cachelet.status.store import NODE

log = logging.getLogger(__name__)

_MOUNT_RETRY = 2.0
_LOCK_RETRY = 0.05
_RECHECK = 1.0
_FIRST_LIST_TIMEOUT = 3.0  # After this, groups that were found without threads are taken for orphans.
_RECOVERY_INTERVAL = 60.0


class _WorkItem(NamedTuple):
    repair: RepairKind | None = None  # the kind of repair to count, if threads turn out to be in the wrong group
    pids: tuple[int, ...] = ()  # processes that the runtime named


class Manager:
    """Everything in here runs on the loop's thread."""

    def __init__(
        self,
        loop: EventLoop,
        fs: Resctrl,
        cgroups: Cgroups,
        backup: DefaultGroupBackup,
        counts: Counts,
        listeners: Listeners,
        explain_absence: Callable[[str], str] = str,
    ) -> None:
        self._loop, self._fs, self._cgroups, self._backup, self._counts = loop, fs, cgroups, backup, counts
        self._listeners, self._explain_absence = listeners, explain_absence
        self._queue: WorkQueue[str] = WorkQueue(loop, self._process, pause=lambda: _LOCK_RETRY * self._locked_out)
        self._work: dict[str, _WorkItem] = {}
        # What the sources say.
        self._spec = NodeSpec()
        self._pods: dict[str, Pod] = {}
        self._cpusets = Cpusets(loop, fs, cgroups, lambda: self._queue.add(NODE))
        self._planner = NodePlanner(self._spec.config, self._cpusets, backup)
        # What the kernel made of the plan.
        self.mount: Mount | None = None
        self._must_read_tree = True
        self._locked_out = False
        self._error = ""  # why the key NODE failed last time
        self._unreadable = ""  # why the tree could not be read again
        self._publisher = StatePublisher(listeners, self._snapshot)

    @property
    def layout(self) -> Layout:
        return self._planner.layout

    def update(
        self, pods: Mapping[str, Pod | None], spec: NodeSpec, pids: Mapping[str, Sequence[int]], urgent: Iterable[str]
    ) -> None:
        """Take changed pods, None for one that is gone. The urgent ones are placed now, the rest in the background."""
        if self._must_read_tree or spec != self._spec or (self._locked_out and self._lock_is_free()):
            self._queue.add(NODE)
        self._spec = spec
        for uid, pod in pods.items():
            self._record(uid, pod, pids.get(uid, ()))
        if NODE in self._queue:
            self._queue.process_now(NODE)
        for uid in urgent:
            self._queue.process_now(uid)

    def resync(self, remount: bool = False) -> None:
        """Read the hardware and the tree, and plan again. `remount` first forgets the tree and its watches."""
        if remount:
            self._unmount()
        self._must_read_tree = True
        self._queue.process_now(NODE)

    def set_caps(self, caps: tuple[Cap, ...]) -> None:
        if caps != self._planner.caps:
            self._planner.caps = caps
            self._queue.add(NODE)
            self._queue.process_now(NODE)

    def check_soon(self, uids: Iterable[str], repair: RepairKind | None = None) -> None:
        """Have pods' threads looked at in the background. A part's id stands for its pod."""
        for uid in map(names.pod_of, uids):
            self._work.setdefault(uid, _WorkItem(repair))
            self._queue.add(uid)

    def check_now(self, uid: str) -> None:
        self._work.setdefault(uid, _WorkItem("tasks"))
        self._queue.process_now(uid)

    def is_backing_off(self, uid: str) -> bool:
        """Whether the kernel refused to move the pod's threads, and it is too early to try again."""
        failed = any(assignment_of(self.mount, key).write_failed for key in self._workload_ids(uid))
        return failed and self._queue.backoff.remaining(uid) > 0

    def evict_unknown_threads(self, group: str) -> None:
        mount, unconfirmed = self.mount, self._planner.unconfirmed
        if not mount or group not in self.layout.groups.keys() & mount.store.tree or group in unconfirmed.groups:
            return
        try:
            if count := mount.assigner.evict_unknown_threads(group):
                self._counts.repairs["tasks"] += 1
                log.info("repaired: moved %d threads that are no pod's out of %s", count, group)
        except Locked:
            self._wait_for_lock()
        except OSError as error:
            self._queue.retry(NODE, self._write_failed(mount, error))

    def close(self) -> None:
        if self.mount:
            self.mount.close()

    def _record(self, uid: str, pod: Pod | None, pids: Sequence[int]) -> None:
        before = self._pods.get(uid)
        pod = pod and with_finished_containers(self._cgroups, before, pod)
        if changes_plan(before, pod):
            self._queue.add(NODE)
            self._planner.pod_changed(uid)
        self._cpusets.pod_reported(uid)
        if pod and not pids and uid not in self._queue and is_only_container_news(before, pod):
            self._pods[uid] = pod
            self._publisher.publish_pod(uid)
        elif pod:
            self._pods[uid] = pod
            self._work[uid] = _WorkItem(pids=(*self._work.get(uid, _WorkItem()).pids, *pids))
            self._queue.add(uid)
        else:
            self._pods.pop(uid, None)
            self._work.pop(uid, None)
            self._queue.discard(uid)
        if self.mount and self.mount.recovered:
            self._account_for(self.mount, uid, pod)

    def _process(self, key: str) -> None:
        if key == NODE:
            self._process_node()
        else:
            self._process_pod(key)

    def _process_node(self) -> None:
        self._locked_out, self._error = False, ""
        try:
            if self._must_read_tree:
                self._read_tree()
            previous = self._planner.plan(self._pods, self._spec, self.mount)
            if self.mount:
                self._write_groups(self.mount, previous)
        except Exception as error:
            self._must_read_tree = True
            self._error = str(error) if isinstance(error, Retry) else f"cannot plan this node: {error!r}"
            raise
        finally:
            self._publisher.publish_all()

    def _read_tree(self) -> None:
        self._must_read_tree, self._unreadable, store = False, "", None
        try:
            store = self.mount.store if self.mount else self._open_store()
            default_group = store.tree.get(DEFAULT)
            store.refresh()
            hardware = discover(self._fs, store.seen())
            if hardware.slots and not store.tree[DEFAULT].schemata:
                raise NoResctrl("it was mounted while it was being read")
            self._planner.set_policy(self._spec.config, hardware, "")
            if default_group:
                self._backup.keep_narrowing(default_group.schemata, store.tree[DEFAULT].schemata, self._planner.policy)
            self.mount = self.mount or self._open_mount(store)
        except (NoResctrl, OSError) as error:
            cause = describe(error) if isinstance(error, OSError) else str(error)
            if self.mount and is_shortage(error):
                self._unreadable = f"cannot read resctrl: {cause}"
                raise Retry(self._unreadable, longest=_MOUNT_RETRY * 5) from error
            self._unmount()
            unavailable = cause if is_shortage(error) else self._explain_absence(cause)
            if unavailable != self._planner.policy.unavailable:
                log.warning("no resctrl, so pods run unconfined: %s", unavailable)
            self._planner.set_policy(self._spec.config, Hardware(), unavailable)
            self._loop.later("resync", _MOUNT_RETRY, self.resync)
        finally:
            if store and not self.mount:
                store.close()

    def _open_store(self) -> Store:
        return Store(self._loop, self._fs, self._counts, self._listeners.foreign_change)

    def _open_mount(self, store: Store) -> Mount:
        found = adopt(self._planner.policy, store.tree)
        mount = Mount(self._loop, store, found, self._backup, self._cgroups, self._counts, self._pods)
        self._planner.layout = found
        for uid, pod in self._pods.items():
            self._account_for(mount, uid, pod)
        self._loop.later("recovery", _FIRST_LIST_TIMEOUT, self._forget_ended)
        return mount

    def _unmount(self) -> None:
        if self.mount:
            self.mount.close()
            self.mount, self._planner.layout = None, Layout(self._planner.policy)

    def _account_for(self, mount: Mount, uid: str, pod: Pod | None) -> None:
        """Match a source's report with what the start found in our groups."""
        if pod is None:
            mount.recovered.forget(uid)
            self._loop.later("recovery", 0, self._forget_ended)
        elif mount.recovered.has_unknown_threads and self.layout.placements.get(uid, NOT_PLANNED).request is None:
            self._planner.layout = mount.recovered.identify(pod, self._cgroups, self.layout)

    def _forget_ended(self) -> None:
        if self.mount and self.mount.recovered:
            self._loop.later("recovery", _RECOVERY_INTERVAL, self._forget_ended)
            with suppress(OSError):  # They are kept until the next time.
                self.mount.recovered.forget_ended(self._pods)
            self._queue.process_now(NODE)

    def _write_groups(self, mount: Mount, previous: Layout) -> None:
        began = self._loop.clock()  # A group's back-off may end during this pass, after the group was skipped.
        try:
            mount.apply(self.layout, previous, leave_default=self._spec.config_pending)
        except Locked:
            self._wait_for_lock()
        except OSError as error:
            raise Retry(self._write_failed(mount, error)) from error
        finally:
            unready = {name for name in self.layout.groups if not mount.groups.is_ready(name)}
            placements = self.layout.placements.items()
            self.check_soon(uid for uid, p in placements if p.group in unready or mount.assigner.is_misplaced(uid))
            if (delay := mount.groups.backoff.next_retry(began)) is not None:
                self._loop.later("resync", delay, self.resync)
        bandwidth = self._planner.policy.hardware.bandwidth
        if bandwidth and max(mount.store.newest.get(BANDWIDTH, {}).values(), default=0) > bandwidth.maximum:
            self._loop.later("resync", 0, self.resync)  # The default group was lowered, and hid the real maximum.

    def _write_failed(self, mount: Mount, error: OSError) -> str:
        self._counts.errors += 1
        return f"cannot clean up resctrl: {mount.store.explain(error)}"

    def _wait_for_lock(self) -> None:
        def retry() -> None:
            if not self._lock_is_free():
                self._wait_for_lock()
                return
            self._queue.process_now(NODE)
            for uid in self._publisher.locked_out_pods():
                self._queue.process_now(uid)  # In the queue, it would still be reported as Locked.

        self._locked_out = True
        self._loop.later("lock", _LOCK_RETRY, retry)

    def _lock_is_free(self) -> bool:
        return not self.mount or self.mount.store.lock_is_free()

    def _process_pod(self, uid: str) -> None:
        work, mount = self._work.pop(uid, _WorkItem()), self.mount
        if not mount or not (ids := self._workload_ids(uid)):
            self._publisher.publish_pod(uid)
            return
        try:
            if self._locked_out and any(self._awaits_write(mount, key) for key in ids):
                raise Locked
            assignments = [self._move_threads(mount, key, work) for key in ids]
        except Locked:
            self._work[uid] = work
            self._queue.add(uid)
            self._wait_for_lock()
            self._publisher.publish_all()
            return
        self._publisher.publish_pod(uid)
        if failed := next((each for each in assignments if each.write_failed), None):
            raise Retry(f"{self._name_of(uid)}: {failed.problem}")
        if any(each.cgroup is None or each.unmonitored for each in assignments):
            raise Retry  # No event tells when the runtime has made the cgroup, or an RMID is free.

    def _awaits_write(self, mount: Mount, uid: str) -> bool:
        return mount.assigner.is_misplaced(uid) or not mount.groups.is_ready(assignment_of(mount, uid).group)

    def _move_threads(self, mount: Mount, workload_id: str, work: _WorkItem) -> Assignment:
        uid = names.pod_of(workload_id)
        was_misplaced = mount.assigner.is_misplaced(workload_id)
        had_failed = assignment_of(mount, workload_id).write_failed
        assignment = mount.assigner.assign(workload_id, work.pids, backing_off=self._queue.backoff.remaining(uid) > 0)
        threads = assignment.threads
        if threads and threads.moved and work.repair and not was_misplaced:
            self._counts.repairs[work.repair] += 1
            level = logging.DEBUG if work.repair == "exec" else logging.INFO
            log.log(level, "repaired: moved %d threads of %s to its group", threads.moved, self._name_of(uid))
        if work.pids or (threads and threads.changing):  # A thread may have been in the middle of starting.
            self._queue.add(uid, _RECHECK)
        if had_failed and not assignment.write_failed:  # The group that it has left can be removed or rewritten.
            self._queue.add(NODE)
        if was_misplaced:  # Its monitoring group has changed the count of free RMIDs.
            self._loop.later("publish", 0, self._publisher.publish_node)
        return assignment

    def _name_of(self, uid: str) -> str:
        return self._pods[uid].key if uid in self._pods else f"the pod with uid {uid}"

    def _workload_ids(self, uid: str) -> list[str]:
        return self.mount.assigner.workloads_of(uid) if self.mount else []

    def _snapshot(self) -> Snapshot:
        return Snapshot(
            self.layout,
            self.mount,
            self._pods,
            self._planner.workloads,
            self._queue,
            self._planner.unplanned,
            self._locked_out,
            self._error,
            self._unreadable,
            self._spec.config_pending,
        )
