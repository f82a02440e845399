"""What is recorded of tasks, monitoring, CPUs and names."""

import os

from hack.vm.recorder.system import get
from hack.vm.recorder.transcript import Cases

CASES = Cases()


@CASES.add()
def tasks_syntax(r):
    r.mkdir("a")
    r.fork("p")
    r.fork("q")
    r.dead()
    for text in [
        "<p>\n", "<p>", " <p> \n", "+<p>\n", "<dead>\n", "4194305\n", "99999999999\n", "0\n", "-1\n",
        "abc\n", "08\n", "0x0\n", "", "\n", " \n", "<p>,<q>\n", "<p>, <q>\n", "<p>,<p>\n", "<p>,\n", "<p>,",
        ",<p>\n", "<p>,,<q>\n", "<p>,<dead>,<q>\n", "<p>,x,<q>\n", "<p>,-1,<q>\n", "<p>\n<q>\n",
        "<p> <q>\n", "<p>,\n<q>\n", "\n<p>\n",
    ]:  # fmt: skip
        r.tries("a/tasks", text)
        r.write("tasks", "<p>,<q>,<self>\n")


@CASES.add()
def page_limit(r):
    r.mkdir("a")
    for size in 4097, 8192, 4096:  # literal, so that the length does not depend on a pid
        r.tries("a/tasks", "0," * 2000 + "0".ljust(size - 4001) + "\n")
        r.tries("a/schemata", "MB:0=50".ljust(size - 1) + "\n")


@CASES.add()
def tasks_threads_and_inheritance(r):
    r.mkdir("a", "b")
    r.fork("p")
    r.thread("t1", "p")
    r.tries("a/tasks", "<p>\n")
    r.read("tasks")
    r.where("p", "t1")
    r.thread("t2", "p")
    r.thread("t3", "t1")
    r.fork("c", "p")
    r.where("t2", "t3", "c")
    r.exec("c")
    r.where("c")
    r.read("a/tasks")
    r.tries("b/tasks", "<t2>\n")
    r.read("a/tasks", "/proc/<p>/task/<t2>/cpu_resctrl_groups")
    r.exit("t2")
    r.read("b/tasks")
    r.write("b/tasks", "<t2>\n")


@CASES.add()
def tasks_exec_from_thread(r):
    r.mkdir("a")
    r.fork("p")
    r.thread("t", "p")
    r.write("a/tasks", "<p>\n")
    r.exec("t")
    r.where("p")
    r.read("a/tasks", "tasks")


@CASES.add()
def tasks_exit(r):
    r.mkdir("a", "b")
    r.fork("p")
    r.write("a/tasks", "<p>\n")
    r.exit("p")
    r.read("a/tasks")
    r.where("p")
    r.tries("b/tasks", "<p>\n")
    r.reap("p")
    r.read("b/tasks")
    r.where("p")
    r.write("a/tasks", "<p>\n")


@CASES.add()
def rmdir_with_tasks(r):
    r.mkdir("a", "a/mon_groups/m", "a/mon_groups/n")
    r.fork("p")
    r.fork("q")
    r.write("a/tasks", "<p>,<q>\n")
    r.write("a/mon_groups/m/tasks", "<p>\n")
    r.write("a/mon_groups/n/tasks", "<q>\n")
    r.rmdir("a/mon_groups/m")
    r.where("p", "q")
    r.rmdir("a")
    r.where("p", "q")
    r.read("tasks")
    r.mkdir("a")
    r.read("a/tasks")


@CASES.add()
def mon_groups(r):
    m = "a/mon_groups/m"
    r.mkdir("a", "b", m, m, "mon_groups/m", f"{m}/x", f"{m}/mon_groups", "a/mon_groups/mon_groups")
    r.list(m)
    r.fork("p")
    r.tries(f"{m}/tasks", "<p>\n")
    r.write("a/tasks", "<p>\n")
    r.tries(f"{m}/tasks", "<p>\n")
    r.read("a/tasks")
    r.where("p")
    r.fork("c", "p")
    r.where("c")
    r.write("a/tasks", "<p>\n")
    r.where("p")  # writing it again leaves the monitoring group
    r.write("b/tasks", "<c>\n")
    r.where("c")
    r.read(f"{m}/tasks")
    r.write("tasks", "<p>\n")
    r.tries("mon_groups/m/tasks", "<p>\n")
    r.where("p")
    r.read("tasks")


@CASES.add()
def mon_groups_rename(r):
    r.mkdir("a", "b", "a/mon_groups/m", "b/mon_groups/taken")
    r.fork("p")
    r.write("a/tasks", "<p>\n")
    r.write("a/mon_groups/m/tasks", "<p>\n")
    r.rename("a/mon_groups/m", "a/mon_groups/n")
    r.where("p")
    r.rename("a/mon_groups/n", "b/mon_groups/n")
    r.where("p")
    r.read("a/tasks", "b/tasks")
    for target in "b/mon_groups/taken", "n", "a/n", "a/mon_groups/mon_groups", "nope/mon_groups/n", "mon_groups/n":
        r.rename("b/mon_groups/n", target)
    r.where("p")
    r.write("mon_groups/n/cpus_list", "1\n")
    r.rename("mon_groups/n", "a/mon_groups/n")


@CASES.add()
def rmid_exhaustion_and_limbo(r):
    r.sleep(4)  # earlier cases' RMIDs stay in limbo across umount
    n = 0
    while not r.mkdir(f"mon_groups/m{n}"):
        n += 1
    r.mkdir("a")
    r.rmdir("mon_groups/m0")
    r.mkdir("mon_groups/m0")  # never used, yet not free at once
    r.sleep(2.5)
    r.mkdir("mon_groups/m0")
    r.hw("all_dirty", 1)
    r.rmdir("mon_groups/m1")
    r.sleep(2.5)
    r.mkdir("mon_groups/m1", "a")
    r.hw("all_dirty", 0)
    r.sleep(2.5)
    r.mkdir("a", "b")


@CASES.add()
def mon_data(r):
    files = [f"a/mon_data/mon_L3_00/{e}" for e in ("llc_occupancy", "mbm_total_bytes", "mbm_local_bytes")]
    r.sleep(3)
    r.mkdir("a")
    r.read(*files)
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {0})
    r.write("a/tasks", "<self>\n")
    r.sleep(0.1)
    r.read(*files, "a/mon_data/mon_L3_01/mbm_total_bytes")
    r.write("tasks", "<self>\n")
    os.sched_setaffinity(0, cpus)
    for flags in 1, 2, 0:
        r.hw("ctr_flags", flags)
        r.read(*files)
    r.write(files[0], "0\n")


@CASES.add()
def max_threshold_occupancy(r):
    path = "info/L3_MON/max_threshold_occupancy"
    r.tries(path, "0\n", "1000001\n", "1000001", "4000000000\n", "x\n", get(path))  # it outlives umount


@CASES.add()
def cpus(r):
    r.mkdir("a", "b", "a/mon_groups/m")
    r.tries("a/cpus_list", "1-2\n", "99\n", "7\n", "x\n")
    r.read("a/cpus", "cpus_list")
    r.tries("b/cpus", "4\n")
    r.read("a/cpus_list")
    r.tries("a/mon_groups/m/cpus_list", "3\n", "1\n")
    r.tries("cpus_list", "0\n")
    r.rmdir("b")
    r.tries("a/cpus_list", "\n")
    r.read("cpus_list")


@CASES.add()
def names(r):
    for name in ["x" * 255, "x" * 256, "x" * 1000, "a\nb", "a b", ".a", "-a", "a:b=c;d,e", "gr\u00fcppe"]:
        if not r.mkdir(name):
            r.list(".")
            r.rmdir(name)
    r.mkdir(
        "info",
        "mon_groups",
        "mon_data",
        "tasks",
        "schemata",
        "a",
        "a/b",
        "a/info",
        "info/x",
        "mon_data/x",
        "nope/x",
        "a/mon_groups/a\nb",
        "a/mon_groups/info",
        "a/mon_groups/tasks",
    )
    r.rmdir("info", "info/MB", "mon_groups", "mon_data", "a/mon_groups", "a/mon_data", "a/mon_data/mon_L3_00", "tasks")
    r.rename("a", "b")
    r.rename("a", "mon_groups/a")
    r.rename("info", "x")
    r.rename("a/tasks", "a/x")
    r.write("a/size", "1\n")
    r.write("info/MB/num_closids", "1\n")
    r.write("a/nope", "1\n")
    r.read("a")
