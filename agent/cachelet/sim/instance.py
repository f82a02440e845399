"""One mount of resctrl: its groups, and what each of its files does."""

import errno
from collections.abc import Callable, Collection
from functools import partial

from cachelet.sim import syntax
from cachelet.sim.allocation import Allocation, Line
from cachelet.sim.counters import Counters
from cachelet.sim.groups import Group, assign_cpus
from cachelet.sim.machine import LOCAL_BYTES, TOTAL_BYTES, Cache, Linux, Profile
from cachelet.sim.nodes import File, Folder
from cachelet.sim.syntax import SPACE, SyscallError, invalid
from cachelet.sim.threads import Threads

_STATUS_BYTES = 511
_ALL_TRAFFIC, _LOCAL_TRAFFIC = "0x7f", "0x15"


class Status:
    """`info/last_cmd_status`. Only some commands clear it, and failures append."""

    def __init__(self) -> None:
        self.text = ""

    def add(self, text: str) -> None:
        self.text = (self.text + text)[:_STATUS_BYTES]


class Instance:
    def __init__(
        self, profile: Profile, options: Collection[str], threads: Threads, counters: Counters | None, status: Status
    ) -> None:
        self.options = options
        self.writer: int | None = None  # who is writing, if not the calling thread
        self._profile, self._threads, self._counters, self._status = profile, threads, counters, status
        self._allocation = Allocation(profile, options)
        self.default = Group("", cpus=(1 << profile.cpus) - 1, values=self._allocation.initial_values())
        self.root = self._start(self.default)
        self.root.entries["info"] = self._info()

    def create(self, where: Folder, name: str) -> Folder:
        if "\n" in name:
            raise SyscallError(errno.EINVAL)
        if self._profile.kernel is Linux.V7_2:
            self._status.text = ""
        if where.holds_monitors and where.owner and where.owner.pseudo_locking:
            raise invalid("Pseudo-locking in progress")
        if where.holds_monitors and self._counters and name != "mon_groups":
            return self._start(Group(name, where.owner, rmid=self._counters.take_rmid(where.owner)))
        if where is not self.root or not self._allocation.lines:
            raise SyscallError(errno.EPERM)
        taken = {group.closid for group in self._allocation.controls}
        closid = next((closid for closid in range(self._allocation.closids) if closid not in taken), None)
        if closid is None:
            raise SyscallError(errno.ENOSPC, "Out of CLOSIDs\n")
        group = Group(name, closid=closid, rmid=self._counters.take_rmid() if self._counters else 0)
        try:
            group.values = self._allocation.initial_values()
        except SyscallError:
            if self._counters:
                self._counters.release(group)
            raise
        return self._start(group)

    def _start(self, group: Group) -> Folder:
        (group.parent.monitors if group.parent else self._allocation.controls).append(group)
        if self._counters:
            self._status.add(self._counters.start(group))
        return self._group_folder(group)

    def remove(self, group: Group) -> None:
        self._threads.catch_up()
        fallback_group = None if group.parent is self.default else group.parent
        for member in group.with_monitors:
            for tid in self._threads.members(member):
                self._threads.place(tid, fallback_group)
            if self._counters:
                self._counters.release(member)
            member.removed = True
        if group.parent:
            group.parent.monitors.remove(group)
        else:
            self._allocation.controls.remove(group)
            self.default.cpus |= group.cpus

    def remove_all(self) -> None:
        for group in list(self._allocation.controls):
            self.remove(group)

    def check_rename(self, source: File | Folder, target: Folder, name: str) -> tuple[Group, Group]:
        """Returns the monitoring group and its new parent, if the kernel would allow the rename."""
        if not self._profile.rename:
            raise SyscallError(errno.EPERM)
        if not target.owner or (isinstance(source, Folder) and not source.owner):
            raise SyscallError(errno.ENOENT)
        self._status.text = ""
        if isinstance(source, File):
            raise SyscallError(errno.EPERM, "Source and destination must be directories")
        if not (source.is_group and source.owner and source.owner.parent):
            raise SyscallError(errno.EPERM, "Source must be a MON group\n")
        if not target.holds_monitors or name == "mon_groups":
            raise SyscallError(errno.EPERM, "Destination must be a mon_groups subdirectory\n")
        if source.owner.cpus and source.owner.parent is not target.owner:
            raise SyscallError(errno.EPERM, "Cannot move a MON group that monitors CPUs\n")
        return source.owner, target.owner

    def _read_tasks(self, group: Group) -> str:
        self._threads.catch_up()
        tids = [tid for member in group.with_monitors for tid in self._threads.members(member)]
        if group is not self.default:
            return "".join(f"{tid}\n" for tid in sorted(tids))
        return "".join(f"{line}\n" for line in (*sorted(tids + self._threads.unplaced()), *self._profile.other_tasks))

    def _write_tasks(self, group: Group, text: str) -> None:
        self._threads.catch_up()
        if not self._profile.comma_lists:
            tid = _tid(text.strip(SPACE))
            if tid is None or tid < 0:
                raise SyscallError(errno.EINVAL)
            self._status.text = ""
            self._move(tid, group)
            return
        self._status.text = ""
        rest = text
        while rest and rest[0] != "\n":
            word, _, rest = rest.partition(",")
            if (tid := _tid(word.strip(SPACE))) is None:
                raise invalid(f"Task list parsing error pid {word.strip(SPACE)}")
            if tid < 0:
                raise invalid(f"Invalid pid {tid}")
            try:
                self._move(tid, group)
            except SyscallError as error:
                raise SyscallError(error.code, f"{error.status}Error while processing task {tid}\n") from None

    def _move(self, tid: int, group: Group) -> None:
        tid = tid or self.writer or self._threads.caller()
        try:
            current = self._threads.group_of(tid) or self.default
        except ProcessLookupError:
            raise SyscallError(errno.ESRCH, f"No task {tid}\n") from None
        if group.parent and current.control is not group.parent:
            raise invalid("Can't move task to different control group")
        if current is not group:
            self._threads.place(tid, None if group is self.default else group)

    def _write_line(self, apply: Callable[[Group, str], None], group: Group, text: str) -> None:
        if not text.endswith("\n"):
            raise SyscallError(errno.EINVAL)
        self._status.text = ""
        apply(group, text[:-1])

    def _write_mode(self, group: Group, mode: str) -> None:
        self._allocation.write_mode(group, mode, has_tasks=lambda: bool(self._read_tasks(group)))

    def _write_cpus(self, parse: Callable[[str, int], int], group: Group, text: str) -> None:
        if self._profile.kernel is Linux.V7_2:
            self._status.text = ""
        assign_cpus(group, parse(text, self._profile.cpus), self._allocation.controls)

    def _group_folder(self, group: Group) -> Folder:
        allocation = self._allocation
        entries: dict[str, File | Folder] = {
            "tasks": File(
                partial(self._read_tasks, group), partial(self._write_tasks, group), lambda: group.pseudo_locking
            ),
            "cpus": File(
                lambda: syntax.cpu_mask(group.cpus, self._profile.cpus) + "\n",
                partial(self._write_cpus, syntax.parse_cpu_mask, group),
            ),
            "cpus_list": File(
                lambda: syntax.cpu_list(group.cpus) + "\n", partial(self._write_cpus, syntax.parse_cpu_list, group)
            ),
        }
        if allocation.lines and not group.parent:
            entries["schemata"] = File(
                partial(allocation.schemata, group), partial(self._write_line, allocation.write_schemata, group)
            )
            entries["mode"] = File(
                lambda: f"{group.mode}\n",
                partial(self._write_line, self._write_mode, group),
            )
            entries["size"] = File(partial(allocation.size, group))
            if allocation.mibps and self._profile.kernel is Linux.V7_2:
                entries["mba_MBps_event"] = _constant(LOCAL_BYTES)
            if "debug" in self.options:
                entries["ctrl_hw_id"] = _constant(group.closid)
        if self._counters:
            entries["mon_data"] = self._mon_data(self._counters, group)
            if assignable := self._counters.assignable:
                assign = partial(assignable.write, partial(self._counters.moved_alone, allocation.mibps))
                entries["mbm_L3_assignments"] = File(
                    partial(assignable.read, group), partial(self._write_line, assign, group)
                )
            if not group.parent:
                entries["mon_groups"] = Folder(owner=group, holds_monitors=True)
            if "debug" in self.options:
                entries["mon_hw_id"] = _constant(group.rmid)
        return Folder(self._without_missing_files(entries), group, is_group=True)

    def _without_missing_files(self, entries: dict[str, File | Folder]) -> dict[str, File | Folder]:
        return {name: node for name, node in entries.items() if name not in self._profile.missing_files}

    def _mon_data(self, counters: Counters, group: Group) -> Folder:
        monitoring, mibps = counters.monitoring, self._allocation.mibps
        events = [name for name in monitoring.features if not name.endswith("_config")]
        if monitoring.rate_domains:
            events = [name for name in events if name != TOTAL_BYTES]

        def readings(domain: int, share: float) -> Folder:
            return Folder({e: File(partial(counters.read, group, domain, e, mibps, share)) for e in events}, group)

        data, nodes = Folder(owner=group), monitoring.nodes_per_domain
        for index, domain in enumerate(monitoring.domains):
            data.entries[f"mon_L3_{domain:02}"] = total = readings(domain, 1)
            for node in range(index * nodes, (index + 1) * nodes) if nodes > 1 else ():
                total.entries[f"mon_sub_L3_{node:02}"] = readings(domain, 1 / nodes)
        for index, domain in enumerate(monitoring.rate_domains):
            rate = File(partial(counters.read_rate, group, index, mibps))
            data.entries[f"mon_MB_{domain:02}"] = Folder({TOTAL_BYTES: rate}, group)
        return data

    def _info(self) -> Folder:
        info = Folder({name: self._resource_info(line) for name, line in self._allocation.lines.items()})
        info.entries["last_cmd_status"] = File(lambda: self._status.text or "ok\n")
        if counters := self._counters:
            monitoring = counters.monitoring
            info.entries["L3_MON"] = folder = Folder()
            folder.entries = {
                "num_rmids": _constant(monitoring.rmids),
                "mon_features": File(lambda: "".join(f"{name}\n" for name in monitoring.features)),
                "max_threshold_occupancy": File(lambda: f"{counters.threshold}\n", counters.write_threshold),
                **({"mbm_assign_mode": _constant("[default]")} if self._profile.kernel is Linux.V7_2 else {}),
                **(counters.assignable.info_files() if counters.assignable else {}),
            }
            for name in monitoring.features:
                if name.endswith("_config"):
                    kinds = _LOCAL_TRAFFIC if "local" in name else _ALL_TRAFFIC
                    folder.entries[name] = _constant(";".join(f"{domain}={kinds}" for domain in monitoring.domains))
        return info

    def _resource_info(self, line: Line) -> Folder:
        entries: dict[str, File | Folder] = {"num_closids": _constant(line.closids)}
        if isinstance(resource := line.resource, Cache):
            entries["cbm_mask"] = _constant(f"{resource.full:x}")
            entries["min_cbm_bits"] = _constant(resource.min_cbm_bits)
            entries["shareable_bits"] = _constant(f"{resource.shareable_bits:x}")
            entries["sparse_masks"] = _constant(int(resource.sparse_masks))
            entries["bit_usage"] = File(partial(self._allocation.bit_usage, line.name, resource))
        else:
            entries["min_bandwidth"] = _constant(resource.minimum)
            entries["bandwidth_gran"] = _constant(resource.step)
            entries["delay_linear"] = _constant(int(resource.linear))
            if resource.throttle_mode:
                entries["thread_throttle_mode"] = _constant(resource.throttle_mode)
        return Folder(self._without_missing_files(entries))


def _constant(value: object) -> File:
    return File(lambda: f"{value}\n")


def _tid(text: str) -> int | None:
    value = syntax.c_literal(text)
    return value if value is not None and -(1 << 31) <= value < 1 << 31 else None
