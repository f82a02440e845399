"""Checks of the container runtime, from its config and its sockets' files."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from cachelet.api.doctor import Finding, Level
from cachelet.api.status import SourceStatus
from cachelet.runtime import registration
from cachelet.tools.doctor.host import Host

PROXY_FOLDER = "/etc/runtime/hookserver.d"

_CONTAINERD_CONFIGS = (
    "/etc/containerd/config.toml",
    "/var/lib/rancher/k3s/agent/etc/containerd/config.toml",
    "/var/lib/rancher/rke2/agent/etc/containerd/config.toml",
)
_NRI = ("plugins", "io.containerd.nri.v1.nri")
_TURN_ON = {
    "containerd": f'In containerd\'s config, set disable = false under [plugins."{_NRI[1]}"], and restart it. '
    "Version 1.7 has NRI off unless told so.",
    "CRI-O": "In CRI-O's config, set enable_nri = true under [crio.nri], and restart it.",
}
_IGNORE_RDT = "ignore_rdt_not_enabled_errors"
# containerd reads the setting under the plugin's name in the version of its config.
_CRI_PLUGINS = ("io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime")
_MAX_FILES = 100


@dataclass
class RuntimeConfig:
    name: str
    files: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    settings: dict[tuple[str, ...], tuple[object, str]] = field(default_factory=dict)  # each value, and its file

    def read(self, host: Host, file: str) -> None:
        """Later files win, and containerd's imports come after the file that names them."""
        if file in self.files or len(self.files) >= _MAX_FILES:
            return
        self.files.append(file)
        try:
            table = tomllib.loads(host.path(file).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            self.unreadable.append(f"{file}: {getattr(error, 'strerror', None) or error}")
            return
        self.settings |= {keys: (value, file) for keys, value in _leaves(table)}
        imports = table.get("imports")
        for pattern in imports if isinstance(imports, list) else ():
            for other in host.glob(os.path.normpath(os.path.join(os.path.dirname(file), str(pattern)))):
                self.read(host, other)

    def turns_nri_off(self) -> str | None:
        """Returns the file that turns NRI off, if one does."""
        for keys, (value, file) in self.settings.items():
            disabled = keys == ("disabled_plugins",) and isinstance(value, list) and _NRI[1] in value
            if disabled or (keys, value) in (((*_NRI, "disable"), True), (("crio", "nri", "enable_nri"), False)):
                return file
        return None


def _leaves(table: Mapping[str, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*above, key))
        else:
            yield (*above, key), value


def read_configs(host: Host) -> list[RuntimeConfig]:
    """Reads the configs of the runtimes that are running. If none is seen to run, it reads every config it finds."""
    containerd, crio = host.command_of("containerd"), host.command_of("crio")
    files = {}
    if containerd or not crio:
        usual = [file for pattern in _CONTAINERD_CONFIGS for file in host.glob(pattern)]
        files["containerd"] = _named_config(containerd or []) or usual[:1]
    if crio or not containerd:
        main = _named_config(crio or []) or host.glob("/etc/crio/crio.conf")
        files["CRI-O"] = main + host.glob("/etc/crio/crio.conf.d/*")
    configs = []
    for name, paths in files.items():
        if paths or containerd or crio:
            configs.append(RuntimeConfig(name))
            for path in paths:
                configs[-1].read(host, path)
    return configs


def _named_config(command: list[str]) -> list[str]:
    words = [part for word in command for part in word.split("=", 1)]
    return [value for flag, value in pairwise(words) if flag in ("-c", "--config", "-config")][-1:]


def nri(host: Host, configs: list[RuntimeConfig], socket: Path, sources: Mapping[str, SourceStatus] | None) -> Finding:
    """`sources` is None if no agent runs.

    The check does not connect to the socket, because a runtime takes any caller for a plugin and waits for it.
    """
    link = sources.get("nri") if sources else None
    if link and link.connected:
        return Finding("nri", Level.OK, f"the agent is connected to {link.detail}")
    if host.glob(f"{PROXY_FOLDER}/{registration.FILE_NAME}"):
        return Finding("nri", Level.SKIPPED, "not needed: cachelet is registered with the runtime proxy")
    if sources is not None and link is None:
        message = "the agent was started without NRI, so it hears of pods late or not at all"
        return Finding("nri", Level.WARNING, message, "On a real node, start it without --nri-socket ''.")
    for config in configs:
        if file := config.turns_nri_off():
            return Finding("nri", Level.PROBLEM, f"{file} turns NRI off", _TURN_ON[config.name])
    try:
        is_there = socket.is_socket()
    except OSError as error:
        return Finding("nri", Level.SKIPPED, f"{socket}: {error.strerror}", "Run this check as root.")
    if not is_there:
        remedy = _TURN_ON[configs[0].name] if configs else "Use containerd 1.7 or newer, or CRI-O, with NRI on."
        message = f"there is no socket at {socket}, so NRI is off or no runtime runs"
        return Finding("nri", Level.PROBLEM, message, f"{remedy} If the socket is elsewhere, give --nri-socket.")
    if link:
        remedy = "Check the agent's --nri-socket, and that the runtime is running."
        return Finding("nri", Level.PROBLEM, f"the agent is not connected: {link.detail}", remedy)
    return Finding("nri", Level.OK, f"the runtime has its socket at {socket}")


def rdt_config(configs: list[RuntimeConfig]) -> Iterator[Finding]:
    if not configs:
        remedy = "In a container, give --host-root /proc/1/root."
        yield Finding("runtime-rdt", Level.SKIPPED, "found neither containerd nor CRI-O", remedy)
    for config in configs:
        named = [(value, file) for keys, (value, file) in config.settings.items() if keys[-1] == "rdt_config_file"]
        if named := [(value, file) for value, file in named if value]:
            value, file = named[-1]
            yield Finding(
                "runtime-rdt",
                Level.PROBLEM,
                f"{file} sets rdt_config_file, so {config.name} deletes cachelet's groups each time that it starts",
                f"Carry its classes over with `cachelet import goresctrl {value}`, remove the setting, and restart it.",
            )
        elif config.unreadable:
            remedy = "Run this check as root, or look for rdt_config_file in it yourself."
            yield Finding("runtime-rdt", Level.SKIPPED, f"cannot read {config.unreadable[0]}", remedy)
        else:
            yield Finding("runtime-rdt", Level.OK, f"{config.name} has no RDT config of its own")


def goresctrl_pods(configs: list[RuntimeConfig]) -> Iterator[Finding]:
    """With its own RDT support off, a runtime refuses a container that goresctrl's annotations give a class."""
    check = "runtime-goresctrl"
    for config in configs:
        refuses = f"without an RDT config of its own, {config.name} refuses pods that have goresctrl's annotations"
        found = (config.settings.get(("plugins", plugin, "containerd", _IGNORE_RDT)) for plugin in _CRI_PLUGINS)
        if config.name != "containerd":
            yield Finding(check, Level.PROBLEM, refuses, "Change them to cachelet.io/class and cachelet.io/class.NAME.")
        elif any(setting and setting[0] is True for setting in found):
            yield Finding(check, Level.OK, "containerd starts pods that have goresctrl's annotations")
        elif config.unreadable:
            remedy = f"Run this check as root, or look for {_IGNORE_RDT} in it yourself."
            yield Finding(check, Level.SKIPPED, f"cannot read {config.unreadable[0]}", remedy)
        else:
            plugin = _CRI_PLUGINS[config.settings.get(("version",), (2,))[0] not in (1, 2)]
            remedy = f'Set {_IGNORE_RDT} = true under [plugins."{plugin}".containerd] in its config, and restart it.'
            yield Finding(check, Level.PROBLEM, refuses, remedy)
