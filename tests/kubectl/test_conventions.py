"""What kubectl's users expect of a plugin, on any laptop."""

import subprocess
import sys

import pytest

from cachelet.tools.kubectl.targets import POD, Target, selector_text
from cachelet.tools.kubectl.throttles import throttle_name
from tests.kubectl.fleet import agent
from tests.support.paths import ROOT

COMMANDS = ("nodes", "top", "explain", "neighbours", "throttle", "unthrottle")

WITHOUT_LINUX = """
import importlib, os, pkgutil, select, signal, socket, sys, time

for name in "fcntl grp pwd resource termios grpc inotify_simple mfusepy psutil pyroute2".split():
    sys.modules[name] = None
for module, names in (
    (socket, "TCP_KEEPIDLE AF_UNIX AF_NETLINK SO_PEERCRED"),
    (select, "epoll"),
    (os, "O_PATH O_CLOEXEC O_DIRECTORY eventfd pipe2 sched_getaffinity sysconf"),
    (signal, "SIGHUP SIGPIPE"),
    (time, "CLOCK_BOOTTIME"),
):
    for name in names.split():
        delattr(module, name)
for package in map(importlib.import_module, ("cachelet.cli.kubectl", "cachelet.tools.kubectl")):
    for each in pkgutil.iter_modules(package.__path__, package.__name__ + "."):
        importlib.import_module(each.name)
for view in ("explain_view", "neighbours_view", "top_view"):
    importlib.import_module(f"cachelet.cli.{view}")
sys.modules["cachelet.cli.kubectl.main"].main()
"""


@pytest.mark.slow
def test_it_runs_without_the_modules_and_names_that_macos_or_windows_lacks(fleet):
    fleet.add_node("n1", pages=agent({"jobs/hog": 5}))
    done = subprocess.run([sys.executable, "-c", WITHOUT_LINUX, "top", "-A"], capture_output=True, text=True)
    assert (done.stderr, done.returncode, "hog" in done.stdout) == ("", 0, True)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_with_examples_and_is_in_the_manual(plugin, command):
    result = plugin(f"{command} --help")
    assert f"kubectl cachelet {command}" in result.out.partition("Examples:")[2]
    assert max(map(len, result.out.splitlines())) <= 80
    assert f"`{command}" in (ROOT / "docs/kubectl.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ndoes", "nodes"),
        ("nodes -o xml", "'json'"),
        ("nodes --context", "expected one argument"),
        ("nodes --context d", "context 'd' does not exist"),
        ("nodes --kubeconfig absent", "absent: No such file"),
        ("top -n ../x", "not the name of a namespace"),
        ("top --node n9", '"n9" not found'),
        ("top --interval nan", "expected 0.1 to 3600"),
        ("top pod/web -A", "cannot be given with"),
        ("explain shop/web", "a namespace goes after -n"),
        ("explain deploymnet/web", "did you mean 'deployment'?"),
        ("explain pod/", "expected TYPE/NAME"),
        ("explain pod/\udcff", "is not UTF-8"),
        ("explain pod/absent", '"absent" not found'),
        ("throttle pod/web 20", "write 20%"),
        ("throttle pod/web 0%", "must be above 0"),
        ("throttle pod/web 2ways", "add --cache"),
        ("throttle pod/web 20% --for 30", "such as 90s, 30m"),
        ("throttle pod/web 20% --for 0s", "at least 1s"),
        ("throttle pod/web 20% --for=", "such as 90s, 30m"),
    ],
    ids=ascii,
)
def test_a_mistake_names_its_cause_and_exits_with_1_as_kubectl_does(plugin, line, message):
    result = plugin(line)
    assert (result.code, result.out) == (1, "")
    assert message in result.err.splitlines()[-1]


def test_lifting_the_throttle_of_something_that_is_gone_is_no_error(plugin):
    assert plugin("unthrottle deploy/gone") == (0, "deployment/gone in default has no throttle of its own\n", "")


def test_long_names_give_different_throttles_that_the_api_server_accepts():
    names = {throttle_name(Target(POD, "n" * 63, "p" * 252 + last), "bandwidth") for last in "ab"}
    assert (len(names), max(map(len, names)) <= 253) == (2, True)


def test_a_workloads_selector_is_written_as_the_api_server_reads_it():
    operators = {"In": ["x", "y"], "NotIn": ["z"], "Exists": [], "DoesNotExist": []}
    expressions = [{"key": "k", "operator": operator, "values": values} for operator, values in operators.items()]
    text = selector_text({"matchLabels": {"app": "a"}, "matchExpressions": expressions})
    assert text == "app=a,k in (x,y),k notin (z),k,!k"
