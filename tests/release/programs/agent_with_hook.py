"""`agent_with_hook.py FOLDER FILE CLASS` runs an agent on a simulated node, with one more hook from a Python file."""

import runpy
import sys
from pathlib import Path


def run_agent(socket, cgroup_root, hook_class):
    """How a hook is wired in is no part of a release, so this function follows the checkout."""
    from cachelet.control.cgroups import Cgroups
    from cachelet.daemon.agent import Agent
    from cachelet.daemon.options import Options

    options = Options(simulate="skx", socket=socket, cgroup_root=cgroup_root, nri_socket=None, sweep_interval=0.1)
    hook = hook_class(Cgroups(cgroup_root))
    agent = Agent(options, hooks=[hook])
    agent.handle_signals()
    agent.run()


folder, file, name = sys.argv[1:]
run_agent(Path(folder, "cachelet.sock"), Path(folder, "cgroup"), runpy.run_path(file)[name])
