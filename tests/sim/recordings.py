"""Replays the real kernel's recordings against any implementation of `Resctrl`."""

import errno
import json
import re
import stat
from itertools import groupby
from pathlib import Path

DATA = Path(__file__).parents[1] / "data" / "kernel"
MOUNTS = sorted(str(path.parent.relative_to(DATA)) for path in DATA.glob("*/*/transcript.jsonl"))
REFUSED_MOUNTS = sorted(str(path.parent.relative_to(DATA)) for path in DATA.glob("*/*/mount-error.json"))


def profile_and_options(mount):
    profile, options = mount.split("/")
    return profile, [] if options == "default" else options.split("+")


def recorded(*path):
    return json.loads(DATA.joinpath(*path).read_text())


def cases(mount):
    rows = map(json.loads, (DATA / mount / "transcript.jsonl").read_text().splitlines())
    return {name: list(group) for name, group in groupby(rows, lambda row: row["case"])}


def attempt(call, *args):
    try:
        return call(*args), None
    except OSError as error:
        return None, errno.errorcode[error.errno]


def mask_counters(path, text):
    return "<counter>\n" if "mon_data/" in path and re.fullmatch(r"[1-9]\d*\n", text) else text


def snapshot(fs, mode, path="."):
    """The tree in the form of snapshot.json."""
    content, below = None, {}
    if stat.S_ISDIR(mode(path)):
        for name in fs.listdir(path):
            below |= snapshot(fs, mode, f"{path}/{name}".removeprefix("./"))
    elif path == "tasks":
        content = "<all tasks>\n"
    else:
        content = fs.read(path)
        if path.startswith("mon_data/") and content.strip().isdigit():
            content = "<counter>\n"
    return {path: {"mode": f"{mode(path):o}", "content": content}, **below}


class Replayer:
    """`processes` has `pids`, by name, and a method for each recorded operation that is not a file's."""

    def __init__(self, fs, processes):
        self.fs, self.processes = fs, processes

    def play(self, row):
        """The row as it would be recorded here."""
        op, path, data = row["op"], row["path"], row["data"]
        result, error = attempt(getattr(self, op, None) or getattr(self.processes, op), path, data)
        status = re.sub(r"(task |pid )([\d\s]+)", lambda m: m[1] + self.named(m[2]), self.status())
        return row | {"result": result, "errno": error, "last_cmd_status": status}

    def status(self):
        return self.fs.read("info/last_cmd_status")

    def named(self, text):
        names = {str(pid): name for name, pid in self.processes.pids.items()}
        return re.sub(r"\d+", lambda match: names.get(match[0], match[0]), text)

    def numbered(self, text):
        return re.sub(r"<\w+>", lambda match: str(self.processes.pids[match[0]]), text)

    def read(self, path, _):
        if path.startswith("/proc/"):
            try:
                control, monitor = self.processes.membership(int(self.numbered(path).split("/")[-2]))
            except ProcessLookupError:
                raise FileNotFoundError(errno.ENOENT, path) from None
            return f"res:{control or '/'}\nmon:{monitor}\n"
        text = self.fs.read(path)
        if path.endswith("tasks"):
            return "".join(f"{name}\n" for name in self.named(text).split() if name.startswith("<"))
        return mask_counters(path, text)

    def write(self, path, data):
        self.fs.write(path, self.numbered(data))

    def list(self, path, _):
        return sorted(self.fs.listdir(path))

    def mkdir(self, path, _):
        self.fs.mkdir(path)

    def rmdir(self, path, _):
        self.fs.rmdir(path)

    def rename(self, old, new):
        self.fs.rename(old, new)


class Clock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


class FakeProcesses:
    def __init__(self, sim, clock):
        self.sim, self.clock, self.threads = sim, clock, sim.threads
        self.pids = {"<self>": self.threads.caller()}
        self.leaders = {}
        self.membership = sim.membership

    def fork(self, parent, child):
        self.pids[child] = self.threads.spawn(self.pids[parent])

    def thread(self, parent, child):
        self.fork(parent, child)
        self.leaders[child] = self.leaders.get(parent, parent)

    def exec(self, name, _):
        self.threads.exec(self.pids[name], self.pids[self.leaders.get(name, name)])

    def exit(self, name, _):
        if name in self.leaders:  # a process stays, as a zombie, until it is reaped
            self.threads.exit(self.pids[name])

    def reap(self, name, _):
        self.threads.exit(self.pids[name])

    def sleep(self, _, seconds):
        self.clock.now += seconds

    def hw(self, fault, value):
        setattr(self.sim, fault, value)
