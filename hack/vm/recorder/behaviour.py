"""Record into $OUT/behaviour.json what does not fit a transcript. hack/vm/record-all runs it."""

import fcntl
import os
import select
import shutil
import struct
import subprocess
import time

from hack.vm.recorder.system import ROOT, attempt, check, dump, get, libc, mount, put, require_guest, umount


def sh(script, *prefix):
    p = subprocess.run(
        [*prefix, "bash", "-c", script], cwd=ROOT, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    return p.stdout.splitlines()


def inotify():
    bits = {
        2: "MODIFY",
        4: "ATTRIB",
        8: "CLOSE_WRITE",
        0x40: "MOVED_FROM",
        0x80: "MOVED_TO",
        0x100: "CREATE",
        0x200: "DELETE",
        0x400: "DELETE_SELF",
        0x8000: "IGNORED",
    }
    os.makedirs(f"{ROOT}/a/mon_groups/m")
    os.mkdir(f"{ROOT}/b")
    fd = check(libc.inotify_init1(os.O_NONBLOCK))
    watches = {
        check(libc.inotify_add_watch(fd, f"{ROOT}/{p}".encode(), 0x7CE)): p
        for p in [".", "a", "a/tasks", "a/schemata", "a/mon_groups", "a/mon_groups/m", "info/last_cmd_status"]
    }
    other_mount = "mkdir -p /run/m && mount --bind . /run/m && mkdir /run/m/d && echo MB:0=20 >/run/m/a/schemata"
    seen = {}
    for label, action in {
        "mkdir": lambda: os.mkdir(f"{ROOT}/c"),
        "write schemata": lambda: put("a/schemata", "MB:0=50\n"),
        "rejected write": lambda: attempt(put, "a/schemata", "bad\n"),
        "write tasks": lambda: put("a/tasks", "0\n"),
        "child forks into a and exits": lambda: sh("true"),
        "task pulled from a into b": lambda: put("b/tasks", "0\n"),
        "through a bind mount in another namespace": lambda: sh(other_mount, "unshare", "-m"),
        "mkdir mon group": lambda: os.mkdir(f"{ROOT}/a/mon_groups/n"),
        "rename mon group": lambda: os.rename(f"{ROOT}/a/mon_groups/n", f"{ROOT}/a/mon_groups/o"),
        "rmdir a, with mon groups": lambda: os.rmdir(f"{ROOT}/a"),
    }.items():
        action()
        seen[label] = []
        while select.select([fd], [], [], 0.2)[0]:
            buf = os.read(fd, 65536)
            while buf:
                wd, mask, _, n = struct.unpack_from("iIII", buf)
                name, buf = buf[16 : 16 + n].rstrip(b"\0").decode(), buf[16 + n :]
                seen[label].append(f"{watches[wd]}: {'|'.join(v for k, v in bits.items() if mask & k)} {name}".strip())
    os.close(fd)
    return seen


def flock():
    seen, fd = {}, os.open(ROOT, os.O_RDONLY | os.O_DIRECTORY)
    for name, kind in ("shared", fcntl.LOCK_SH), ("exclusive", fcntl.LOCK_EX):
        fcntl.flock(fd, kind)
        seen[f"while held {name}, exit status of"] = sh(
            "flock -ns . true; echo shared $?; flock -nx . true; echo exclusive $?; mkdir x; echo unlocked mkdir $?;"
            "rmdir x; mkdir -p /run/m; mount --bind . /run/m; flock -nx /run/m true; echo exclusive via bind mount $?",
            "unshare",
            "-m",
        )
    os.close(fd)
    return seen


def pid_namespace():
    os.mkdir(f"{ROOT}/a")
    me = os.getpid()
    lines = sh(
        "mapfile -t t <tasks; echo inside, default group: ${t[@]}; echo 1 >a/tasks;"
        f"echo inside, a/tasks: $(<a/tasks); echo {me} >a/tasks; cat info/last_cmd_status",
        "unshare",
        "-pf",
    )
    return [line.replace(str(me), "<host pid>") for line in lines]


def descriptors():
    os.mkdir(f"{ROOT}/a")
    w, r = os.open(f"{ROOT}/a/tasks", os.O_WRONLY), os.open(f"{ROOT}/a/schemata", os.O_RDONLY)
    seen = {
        "two writes on one fd": [attempt(os.write, w, b"0\n") for _ in "12"],
        "umount with a file open": attempt(umount),
    }
    os.rmdir(f"{ROOT}/a")
    os.mkdir(f"{ROOT}/a")
    seen["write after rmdir and mkdir"], seen["read after rmdir and mkdir"] = (
        attempt(os.write, w, b"0\n"),
        attempt(os.read, r, 99),
    )
    os.close(w)
    os.close(r)
    f = open(f"{ROOT}/a/schemata", "w")  # noqa: SIM115 (its close is what is observed)
    seen["open(..., 'w'): bad write(), then close()"] = [attempt(f.write, "bad\n"), attempt(f.close)]
    seen["open a missing file with O_CREAT"] = attempt(open, f"{ROOT}/a/nope", "w")
    seen["unlink"], seen["shutil.rmtree"] = attempt(os.unlink, f"{ROOT}/a/tasks"), attempt(shutil.rmtree, f"{ROOT}/a")
    seen["st_size of schemata"] = os.stat(f"{ROOT}/schemata").st_size
    seen["bash, two lines"] = sh(r"printf 'L3:0=3\nMB:0=bad\n' >a/schemata; cat a/schemata")
    return seen


def mounts():
    os.makedirs("/run/second", exist_ok=True)
    seen = {
        "second mount": attempt(mount, "default", "/run/second"),
        "statfs type": sh("stat -fc %t ."),
        "from a fresh mount namespace": sh("mount -t resctrl resctrl /run/second 2>&1 | head -1", "unshare", "-m"),
    }
    os.mkdir(f"{ROOT}/a")
    put("a/tasks", "0\n")
    put("schemata", "L3:0=3\n")
    umount()
    seen["unmounted"] = {
        "list": os.listdir(ROOT),
        "mkdir": attempt(os.mkdir, f"{ROOT}/a"),
        "proc": get("/proc/self/cpu_resctrl_groups"),
    }
    seen["unknown option"] = attempt(mount, "bogus")
    mount("cdp,mba_MBps,debug")
    seen["remounted"] = {
        "list": sorted(os.listdir(ROOT)),
        "schemata": get("schemata"),
        "mounts": sh("grep resctrl /proc/mounts"),
    }
    return seen


def counters():
    def spin():
        end = time.monotonic() + 0.3
        while time.monotonic() < end:
            pass

    def sample():
        return {
            g: [int(get(f"{g}/mon_data/mon_L3_00/{e}")) for e in ("llc_occupancy", "mbm_total_bytes")] for g in ("a", m)
        }

    m, cpus = "a/mon_groups/m", os.sched_getaffinity(0)
    os.makedirs(f"{ROOT}/{m}")
    os.sched_setaffinity(0, {0})
    seen = {"new": sample(), "hardware before": get("/proc/fake_rdt")}
    put("a/tasks", "0\n")
    put(f"{m}/tasks", "0\n")
    seen["hardware in m"] = get("/proc/fake_rdt")
    for label in "ran in m", "ran more":
        spin()
        seen[label] = sample()
    put("tasks", "0\n")
    os.rmdir(f"{ROOT}/{m}")
    os.sched_setaffinity(0, cpus)
    seen["a's mbm_total_bytes after rmdir of m"] = int(get("a/mon_data/mon_L3_00/mbm_total_bytes"))
    return seen


def behaviour():
    seen = {}
    for fn in inotify, flock, pid_namespace, descriptors, counters, mounts:
        seen[fn.__name__] = fn()
        umount()
        mount()
    return seen


if __name__ == "__main__":
    require_guest()
    dump(f"{os.environ['OUT']}/behaviour.json", behaviour())
