"""The daemon's life. Its main thread only keeps house: signals, the config, the watchdog."""

import logging
import signal
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from cachelet.control.cgroups import Cgroups
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.control.reconciler import ExecEvents
from cachelet.daemon import monitoring, probes, reload, systemd
from cachelet.daemon.config_watch import ConfigWatch
from cachelet.daemon.options import Options
from cachelet.daemon.status import status
from cachelet.hooks.dispatcher import Dispatcher
from cachelet.hooks.interface import Hook
from cachelet.hooks.network import NetworkHook
from cachelet.hooks.resctrl import ResctrlHook
from cachelet.pod import Source
from cachelet.policy.config import Config
from cachelet.resctrl.mount import explain_absence
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.real import RealResctrl
from cachelet.runtime import registration
from cachelet.runtime.instance import claim
from cachelet.runtime.nri.plugin import NriPlugin
from cachelet.runtime.proxy import ProxyHooks
from cachelet.runtime.reporter import Reporter
from cachelet.runtime.server import HookServer
from cachelet.service import http
from cachelet.service.loop import EventLoop

log = logging.getLogger(__name__)

_EXPIRY_INTERVAL = 60.0


class Agent:
    def __init__(self, options: Options, fs: Resctrl | None = None) -> None:
        """Raises InputError for an unusable config or profile. `fs` stands in for the one that the options name."""
        self.options = options
        self.loop = EventLoop()
        self.config = reload.LiveConfig(options.config, None if options.kubernetes else options.node_labels)
        self.fs = fs or _open_resctrl(options)
        self.cgroups = Cgroups(options.cgroup_root)
        self.resctrl = ResctrlHook(
            self.fs,
            self.cgroups,
            # A simulated node starts afresh, so it must neither use nor overwrite a real one's file.
            DefaultGroupBackup(None if options.simulate else options.socket),
            ExecEvents(options.exec_events),
            partial(explain_absence, options.resctrl_root),
        )
        hooks: list[Hook] = [self.resctrl, NetworkHook(self.cgroups)]
        self.dispatcher = Dispatcher(hooks, self.config.config, options.sweep_interval, options.kubernetes)
        # Where the optional parts attach themselves.
        self.routes: dict[str, http.Route] = {
            "/healthz": lambda _: http.verdict([f"the {name} hook is stuck" for name in self.dispatcher.stuck()]),
            "/readyz": lambda _: probes.readiness(self),
        }
        self.readiness: list[Callable[[], list[str]]] = []  # each says what is missing
        self.warnings: list[Callable[[], list[str]]] = []  # each says what is wrong, though the agent is ready
        self.status_parts: list[Callable[[dict[str, Any]], object]] = []  # each adds to the status document
        self.warning_sinks: list[Callable[[str, str, str], object]] = []  # take a pod's uid, a reason and a message
        self.config.check, self.config.on_change = self._check_config, self._config_changed

    def status(self) -> dict[str, Any]:
        document = status(self.dispatcher, self.config, self.options)
        for add_part in self.status_parts:
            add_part(document)
        return document

    def healthy(self) -> bool:
        return not self.dispatcher.stuck()

    def handle_signals(self) -> None:
        """Only the main thread may call this."""
        self.loop.handle_signals({signal.SIGHUP: self.config.reload})

    def run(self, on_ready: Callable[[], object] = lambda: None) -> None:
        """Returns once `loop.stop()` has been called. The groups stay as they are."""
        with claim(self.options.socket), ExitStack() as running:
            self._start(running)
            systemd.notify("READY=1")
            on_ready()
            self.loop.run()
            systemd.notify("STOPPING=1")
        log.info("stopped; the groups stay as they are")

    def _start(self, running: ExitStack) -> None:
        options = self.options
        if options.kubernetes:
            from cachelet.daemon import kube

            kube.start(self, running)
        self.dispatcher.configure(self.config.config, self.config.pending)
        self.dispatcher.start()
        running.callback(self.dispatcher.stop)
        hooks = ProxyHooks(Reporter(Source.GRPC, self.dispatcher))
        server = HookServer(options.socket, hooks, self.status, self.healthy, monitoring.start(self, running))
        server.start()
        running.callback(server.stop)
        self._register_with_proxy()
        if options.nri_socket:
            plugin = NriPlugin(options.nri_socket, self.dispatcher)
            plugin.start()
            running.callback(plugin.stop)
        if options.metrics_address:
            endpoint = http.Endpoint(options.metrics_address, self.routes)
            endpoint.start()
            running.callback(endpoint.stop)
        if options.config and self.config.reloadable:
            running.callback(ConfigWatch(options.config, self.loop, self.config.poll).close)
        if interval := systemd.watchdog_interval():
            self.loop.every("watchdog", interval, self._feed_watchdog)
        self.loop.every("expiry", _EXPIRY_INTERVAL, self.expire)
        where = f"a simulated {options.simulate}" if options.simulate else options.resctrl_root
        log.info("managing %s; listening on %s", where, options.socket)

    def _check_config(self, config: Config) -> None:
        for hook in self.dispatcher.hooks:
            hook.check(config)

    def _config_changed(self) -> None:
        self.dispatcher.configure(self.config.config, self.config.pending)
        self._register_with_proxy()

    def _register_with_proxy(self) -> None:
        if folder := self.options.proxy_registration:
            registration.register(folder, self.options.socket, self.config.config.fail)

    def _feed_watchdog(self) -> None:
        if stuck := self.dispatcher.stuck():
            log.error("the %s hook is stuck; leaving the watchdog to restart us", " and ".join(stuck))
        else:
            systemd.notify("WATCHDOG=1")

    def expire(self) -> None:
        self.dispatcher.expire(lambda pod: bool(self.cgroups.pod_threads(pod.uid, pod.cgroup_parent)))


def _open_resctrl(options: Options) -> Resctrl:
    if not options.simulate:
        return RealResctrl(options.resctrl_root)
    from cachelet.sim.spec import simulate

    return simulate(options.simulate)
