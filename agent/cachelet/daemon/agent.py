"""The node agent: its parts, constructed in the order in which they depend on each other, and then started."""

import logging
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from importlib.metadata import version
from typing import Any, Protocol

from cachelet.api.document import to_json
from cachelet.control.cgroups import Cgroups
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.control.reconciler import ExecEvents
from cachelet.daemon import socket_repair
from cachelet.daemon.options import Options, persistent_twin
from cachelet.guard.service import Guard
from cachelet.hooks.adapter import HookAdapter
from cachelet.hooks.dispatcher import Dispatcher
from cachelet.hooks.interface import Hook
from cachelet.hooks.network import NetworkHook
from cachelet.hooks.resctrl import ResctrlHook
from cachelet.hooks.worker import BuiltinHook
from cachelet.monitor.agent_metrics import HookDurations
from cachelet.monitor.collector import Collector
from cachelet.monitor.sampler import Sampler
from cachelet.monitor.usage import describe_usage
from cachelet.pod import Source
from cachelet.policy.config import Config
from cachelet.policy.node import Policy
from cachelet.policy.slot_check import check_slots
from cachelet.reload.live_config import LiveConfig
from cachelet.reload.watch import ConfigWatch
from cachelet.resctrl.hardware import NoResctrl, discover
from cachelet.resctrl.mount import explain_absence
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.real import RealResctrl
from cachelet.runtime import registration
from cachelet.runtime.cri import CriLister
from cachelet.runtime.instance import claim
from cachelet.runtime.nri.plugin import NriPlugin
from cachelet.runtime.proxy import ProxyHooks
from cachelet.runtime.reporter import Reporter
from cachelet.runtime.server import HookServer
from cachelet.service import http, systemd
from cachelet.service.loop import EventLoop
from cachelet.service.metrics import metrics_route
from cachelet.status import probes
from cachelet.status.outcome_log import OutcomeLog
from cachelet.status.store import AgentIdentity, StatusStore

log = logging.getLogger(__name__)

_EXPIRY_INTERVAL = 60.0
_ENDING_INTERVAL = 0.5  # cgroup v1 has no event for the exit of a cgroup's last thread.


class _Part(Protocol):
    def start(self) -> None: ...

    def stop(self) -> None: ...


class Agent:
    """Its own loop, on the main thread, handles signals, the config file, ending pods and systemd's watchdog."""

    def __init__(self, options: Options, fs: Resctrl | None = None, hooks: Sequence[Hook] = ()) -> None:
        """`fs` stands in for the resctrl that the options name, and `hooks` run beside the built-in ones.

        Raises InputError for an unusable config, profile or kubeconfig.
        """
        self.options, self.loop = options, EventLoop()
        fs, self._cgroups = fs or _open_resctrl(options), Cgroups(options.cgroup_root)
        hook_names = [ResctrlHook.name, NetworkHook.name, *(hook.name for hook in hooks)]
        self.store = store = StatusStore(hook_names, _identity(options))
        # The writers.
        self._added_hooks = [HookAdapter(EventLoop(), store, hook) for hook in hooks]
        resctrl = _resctrl_hook(options, store, fs, self._cgroups)
        all_hooks: list[BuiltinHook] = [resctrl, NetworkHook(EventLoop(), store, self._cgroups), *self._added_hooks]
        durations = HookDurations()
        self.dispatcher = Dispatcher(
            all_hooks,
            store,
            self._cgroups,
            options.sweep_interval,
            options.kubernetes,
            durations.observe,
            self._poll_ending,
        )
        # The readers.
        OutcomeLog(store)
        self._sampler = Sampler(fs, store)
        self._metrics = Collector(store, self._sampler, durations)
        # The sources.
        self._guard = Guard(resctrl.loop, resctrl.manager, fs, store, self._sampler)
        labels = None if options.kubernetes else options.node_labels
        self.config = LiveConfig(
            options.config,
            labels,
            store,
            self.dispatcher.check,
            self._config_changed,
            persistent_twin(options.socket),
            partial(_check_at_start, fs),
        )
        self._kubernetes = None
        if options.kubernetes:
            from cachelet.daemon.kubernetes import Kubernetes  # Its libraries take 12 MiB.

            self._kubernetes = Kubernetes(options, self.loop, self.config, self.dispatcher, store)

    def status(self) -> dict[str, Any]:
        document = to_json(self.store.node())
        for hook in self._added_hooks:
            hook.add_keys(document)
        return document

    def usage(self) -> dict[str, Any]:
        reading = self._sampler.reading()
        return to_json(describe_usage(self.store.node(), reading))

    def readiness(self) -> http.Reply:
        return probes.readiness(
            self.store.node(with_pods=False), self._kubernetes.missing() if self._kubernetes else []
        )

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

    def _poll_ending(self) -> None:
        self.loop.submit(partial(self.loop.later, "ending", _ENDING_INTERVAL, self.dispatcher.release_ended))

    def _start(self, running: ExitStack) -> None:
        def start(part: _Part) -> None:
            part.start()
            running.callback(part.stop)

        options, dispatcher = self.options, self.dispatcher
        if self._kubernetes:
            self._kubernetes.start(running)
        self.config.save()
        dispatcher.configure(self.config.config, self.config.pending)
        running.callback(self._guard.stop)
        start(dispatcher)
        start(self._sampler)
        proxy_hooks = ProxyHooks(Reporter(Source.GRPC, dispatcher))
        server = HookServer(options.socket, proxy_hooks, self.status, lambda: not dispatcher.stuck(), self.usage)
        repair = socket_repair.SocketRepair(options.socket, server, self.store)
        running.callback(repair.close)
        start(server)
        self.loop.every("socket", socket_repair.INTERVAL, repair.check)
        self._register_with_proxy(self.config.config)
        if options.proxy_registration:
            running.callback(registration.stop_failing, options.proxy_registration)
        if options.nri_socket:
            start(NriPlugin(options.nri_socket, dispatcher, dispatcher.reads))
        if options.cri_socket:
            start(CriLister(options.cri_socket, Reporter(Source.GRPC, dispatcher)))
        if options.metrics_address:
            start(http.Endpoint(options.metrics_address, self._routes()))
        if options.config and self.config.reloadable:
            running.callback(ConfigWatch(options.config, self.loop, self.config.poll).close)
        if interval := systemd.watchdog_interval():
            self.loop.every("watchdog", interval, self._notify_watchdog)
        self.loop.every("expiry", _EXPIRY_INTERVAL, dispatcher.expire)
        where = f"a simulated {options.simulate}" if options.simulate else options.resctrl_root
        log.info("managing %s; listening on %s", where, options.socket)

    def _routes(self) -> dict[str, http.Route]:
        return {
            "/healthz": lambda _: http.verdict([f"the {name} hook is stuck" for name in self.dispatcher.stuck()]),
            "/readyz": lambda _: self.readiness(),
            "/metrics": metrics_route(self._metrics.registry),
            **(self._kubernetes.routes(self.status, self.usage) if self._kubernetes else {}),
        }

    def _config_changed(self, config: Config, pending: bool) -> None:
        self.dispatcher.configure(config, pending)
        self._register_with_proxy(config)

    def _register_with_proxy(self, config: Config) -> None:
        if folder := self.options.proxy_registration:
            registration.register(folder, self.options.socket, config.fail)

    def _notify_watchdog(self) -> None:
        if stuck := self.dispatcher.stuck():
            log.error("the %s hook is stuck; leaving the watchdog to restart us", " and ".join(stuck))
        else:
            systemd.notify("WATCHDOG=1")


def _resctrl_hook(options: Options, status: StatusStore, fs: Resctrl, cgroups: Cgroups) -> ResctrlHook:
    # A simulated node starts afresh, so it must neither use nor overwrite a real one's file.
    backup = DefaultGroupBackup(None if options.simulate else options.socket)
    explain = partial(explain_absence, options.resctrl_root)
    return ResctrlHook(EventLoop(), status, fs, cgroups, backup, ExecEvents(options.exec_events), explain)


def _check_at_start(fs: Resctrl, config: Config, last: Config) -> None:
    """The hooks have not seen the hardware yet. A node without resctrl takes any config."""
    with suppress(NoResctrl, OSError):
        check_slots(config, Policy(last, discover(fs)))


def _identity(options: Options) -> AgentIdentity:
    return AgentIdentity(
        version=version("cachelet"),
        simulated=options.simulate,
        resctrl_root="" if options.simulate else str(options.resctrl_root.absolute()),
        cgroup_root=str(options.cgroup_root.absolute()),
        node_name=options.kubernetes_node if options.kubernetes else "",
    )


def _open_resctrl(options: Options) -> Resctrl:
    if not options.simulate:
        return RealResctrl(options.resctrl_root)
    from cachelet.sim.spec import simulate

    return simulate(options.simulate)
