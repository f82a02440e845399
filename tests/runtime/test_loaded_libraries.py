"""A large library is loaded only by the part that needs it."""

import subprocess
import sys

from tests.support.waiting import PATIENCE


def test_an_agent_without_network_limits_does_not_load_pyroute2(folder):
    script = """
import sys
from pathlib import Path
import cachelet.cli.main
from cachelet.daemon.agent import Agent, Options

agent = Agent(Options(simulate="skx", socket=Path("s").absolute(), cgroup_root=Path("."), nri_socket=Path("nri")))
agent.run(agent.loop.stop)
print("pyroute2" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True, timeout=PATIENCE) == "False\n"
