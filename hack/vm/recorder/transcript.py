"""Does operations on the real resctrl, and writes a row of JSON for each. docs/simulator.md has the format."""

import json
import os
import re
import time
from contextlib import contextmanager

from hack.vm.recorder.puppets import Puppets
from hack.vm.recorder.system import ROOT, attempt, get, mount, put, umount


def scrub(path, text):
    return "<counter>\n" if "mon_data/" in path and text and re.fullmatch(r"[1-9]\d*\n", text) else text


@contextmanager
def fresh_mount(options):
    mount(options)
    put("tasks", "0\n")  # last_cmd_status outlives umount. This resets it, and the writer is in that group already.
    yield
    umount()


class Cases(list):
    """Functions that are each given a Transcript on a fresh mount, and whether each needs L3 allocation."""

    def add(self, needs_l3=False):
        return lambda case: self.append((case, needs_l3))


class Transcript:
    def __init__(self, case, out):
        self._case, self._out, self._puppets = case, out, Puppets()
        lines = [line.strip().split(":") for line in get("schemata").splitlines()]
        self.domains = {name: [entry.split("=")[0].strip() for entry in entries.split(";")] for name, entries in lines}
        self.caches = [name for name in self.domains if name != "MB"]
        self.full = {name: int(get(f"info/{name}/cbm_mask"), 16) for name in self.caches}
        self.L3 = next((name for name in self.caches if name.startswith("L3")), None)

    def close(self):
        self._puppets.close()

    def do(self, op, path=None, data=None):
        """Returns the errno's name, if any."""
        action = getattr(self, f"_{op}", None) or getattr(self._puppets, op)
        result, error = attempt(action, path, data)
        status = re.sub(r"(task |pid )([\d\s]+)", lambda m: m[1] + self._named(m[2]), get("info/last_cmd_status"))
        row = {"case": self._case, "op": op, "path": path, "data": data, "errno": error, "result": result}
        print(json.dumps(row | {"last_cmd_status": status}), file=self._out)
        return error

    def _named(self, text):
        names = {str(pid): name for name, pid in self._puppets.pids.items()}
        return re.sub(r"\d+", lambda match: names.get(match[0], match[0]), text)

    def _numbered(self, text):
        return re.sub(r"<\w+>", lambda match: str(self._puppets.pids[match[0]]), text)

    def _read(self, path, _):
        text = get(self._numbered(path))
        if path.endswith("tasks"):
            return "".join(f"{name}\n" for name in self._named(text).split() if name.startswith("<"))
        return scrub(path, text)

    def _write(self, path, data):
        text = self._numbered(data)
        assert put(path, text) == len(text.encode()), "short write"

    def _list(self, path, _):
        return sorted(os.listdir(f"{ROOT}/{path}"))

    def _mkdir(self, path, _):
        os.mkdir(f"{ROOT}/{path}")

    def _rmdir(self, path, _):
        os.rmdir(f"{ROOT}/{path}")

    def _rename(self, old, new):
        os.rename(f"{ROOT}/{old}", f"{ROOT}/{new}")

    def _sleep(self, _, seconds):
        time.sleep(seconds)

    def _hw(self, knob, value):
        put(f"/sys/module/fake_rdt/parameters/{knob}", str(value))

    def mkdir(self, *paths):
        return [self.do("mkdir", path) for path in paths][-1]

    def rmdir(self, *paths):
        for path in paths:
            self.do("rmdir", path)

    def list(self, *paths):
        for path in paths:
            self.do("list", path)

    def read(self, *paths):
        for path in paths:
            self.do("read", path)

    def write(self, path, data):
        self.do("write", path, data)

    def rename(self, old, new):
        self.do("rename", old, new)

    def tries(self, path, *values):
        for value in values:
            self.write(path, value)
            self.read(path)

    def masks(self, group, mask):
        """Set every cache and domain; `mask` is cut to each cache's width."""
        lines = (
            f"{name}:" + ";".join(f"{domain}={mask & self.full[name]:x}" for domain in self.domains[name]) + "\n"
            for name in self.caches
        )
        self.write(os.path.join(group, "schemata"), "".join(lines))

    def where(self, *names):
        self.read(*(f"/proc/<{name}>/cpu_resctrl_groups" for name in names))

    def fork(self, name, parent="self"):
        self.do("fork", f"<{parent}>", f"<{name}>")

    def thread(self, name, parent):
        self.do("thread", f"<{parent}>", f"<{name}>")

    def exec(self, name):
        self.do("exec", f"<{name}>")

    def exit(self, name):
        self.do("exit", f"<{name}>")

    def reap(self, name):
        self.do("reap", f"<{name}>")

    def dead(self):
        self.fork("dead")
        self.exit("dead")
        self.reap("dead")

    def sleep(self, seconds):
        self.do("sleep", None, seconds)

    def hw(self, knob, value):
        self.do("hw", knob, value)
