"""The dispatcher and both hooks on their threads, with the simulator and a plain cgroup tree that has the pod `web`."""

from cachelet.control.cgroups import Cgroups
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.hooks.adapter import HookAdapter
from cachelet.hooks.dispatcher import Dispatcher
from cachelet.hooks.network import NetworkHook
from cachelet.hooks.resctrl import ResctrlHook
from cachelet.service.loop import EventLoop
from cachelet.sim.spec import simulate
from cachelet.status.store import StatusStore


class RunningHooks:
    def __init__(self, root, added=(), sweep_interval=3600):
        (root / "kubepods/podweb").mkdir(parents=True)
        cgroups = Cgroups(root)
        self.status = status = StatusStore(["resctrl", "network", *(hook.name for hook in added)])
        self.hooks = {
            "resctrl": ResctrlHook(EventLoop(), status, simulate("skx"), cgroups, DefaultGroupBackup(None)),
            "network": NetworkHook(EventLoop(), status, cgroups),
            **{hook.name: HookAdapter(EventLoop(), status, hook) for hook in added},
        }
        self.dispatcher = Dispatcher(list(self.hooks.values()), status, cgroups, sweep_interval)

    def __enter__(self):
        self.dispatcher.start()
        return self

    def __exit__(self, *_):
        self.dispatcher.stop()
