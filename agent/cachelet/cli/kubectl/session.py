"""The flags that choose the cluster. As with kubectl, they may stand anywhere on the line."""

import argparse
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from cachelet.errors import InputError

if TYPE_CHECKING:
    from cachelet.tools.kubectl.cluster import Cluster

FLAGS = {
    "--namespace": "-n NAME: by default that of the context.",
    "--context": "NAME: by default the current one.",
    "--kubeconfig": "FILE: by default $KUBECONFIG or ~/.kube/config.",
    "--as": "USER: act as this user.",
    "--as-group": "GROUP: and in this group. Repeatable.",
    "--request-timeout": "TIME: for one answer of a node; 10s.",
    "--agent-namespace": "NAME: where the agents run; cachelet-system.",
}
HELP = "\b\nFlags of every command:\n" + "\n".join(f"  {flag:19}{text}" for flag, text in FLAGS.items())

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_DRY_RUN = {f"--dry-run={how}": ["--dry-run"] * (how != "none") for how in ("client", "server", "true", "none")}


@dataclass(frozen=True)
class Session:
    namespace: str = ""
    context: str = ""
    kubeconfig: str = ""
    user: str = ""
    groups: tuple[str, ...] = ()
    request_timeout: str = "10s"
    agent_namespace: str = ""

    def connect(self) -> "Cluster":
        from cachelet.kube import kubeconfig
        from cachelet.kube.api import LIST_SECONDS, Api
        from cachelet.policy.document import quote
        from cachelet.tools.kubectl.cluster import Cluster
        from cachelet.tools.kubectl.duration import parse_duration

        files = kubeconfig.load(Path(self.kubeconfig).expanduser() if self.kubeconfig else None)
        context = files.context(self.context, self.user, self.groups)
        agents = self.agent_namespace or os.environ.get("CACHELET_AGENT_NAMESPACE") or "cachelet-system"
        namespace = self.namespace or context.namespace
        for each in (namespace, agents):
            if not _DNS_LABEL.fullmatch(each):
                raise InputError(f"{quote(each)} is not the name of a namespace")
        timeout = parse_duration("--request-timeout", self.request_timeout) or LIST_SECONDS
        return Cluster(Api(context), namespace, agents, timeout)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def split_arguments(arguments: list[str]) -> tuple[Session, list[str]]:
    """Returns the rest of the line too, with kubectl's `-o=json` and `--dry-run=server` as typer expects them."""
    parser = _Parser(add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    parser.add_argument("--namespace", "-n")
    parser.add_argument("--as", dest="user")
    parser.add_argument("--as-group", dest="groups", action="append")
    for flag in ("--context", "--kubeconfig", "--request-timeout", "--agent-namespace"):
        parser.add_argument(flag)
    for argument in arguments:
        if argument != argument.encode(errors="replace").decode() and not os.path.exists(argument.rpartition("=")[2]):
            raise InputError(f"{argument!r} is not UTF-8 text")
    given, rest = parser.parse_known_args(arguments)
    given.groups = tuple(getattr(given, "groups", ()))
    return Session(**vars(given)), [word for argument in rest for word in _respelled(argument)]


def _respelled(argument: str) -> list[str]:
    return argument.split("=", 1) if re.match("-[a-z]=", argument) else _DRY_RUN.get(argument, [argument])
