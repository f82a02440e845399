"""What Tab does in real, interactive shells, for `cachelet` and for `kubectl cachelet`."""

import os
import pty
import re
import select
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from cachelet.tools.debug.pods import PodSpec
from tests.support.needs import need
from tests.support.paths import LAB

pytestmark = pytest.mark.slow

KUBECTL = LAB / "kubernetes/bin/kubectl"

# In each shell, Ctrl-T prints the line between two marks, and clears it.
SETUP = {
    "bash": r"""
        show() { printf '<<%s>>\n' "$READLINE_LINE"; READLINE_LINE=; }
        bind -x '"\C-t": show'
    """,
    "zsh": r"""
        fpath=($HOME/functions $fpath)
        autoload -U compinit && compinit -u
        show() { printf '<<%s>>\n' "$BUFFER"; BUFFER=; }
        zle -N show && bindkey '^T' show
    """,
    "fish": r"""
        function show; printf '<<%s>>\n' (commandline); commandline ''; end
        bind \ct show
    """,
}
COMMANDS = {
    "bash": ["bash", "--rcfile", "setup", "-i"],
    "zsh": ["zsh", "--no-globalrcs", "-i"],
    "fish": ["fish", "--init-command", "source setup", "-i"],
}
KUBECONFIG = "contexts: [{name: staging, context: {}}, {name: production, context: {}}]"


@contextmanager
def interactive(shell, home, setup):
    """Yields a function that types a line, presses Tab, and returns what the line has become."""
    need(shutil.which(shell), f"{shell} is not installed")
    (home / (".zshrc" if shell == "zsh" else "setup")).write_text(f"{SETUP[shell]}\n{setup}\necho '<<ready>>'\n")
    (home / "my pods.yaml").touch()
    (home / "kubeconfig").write_text(KUBECONFIG)
    env = {
        "PATH": f"{home}/bin:{os.path.dirname(sys.executable)}:{KUBECTL.parent}:{os.environ['PATH']}",
        "HOME": str(home),
        "TERM": "xterm",
        "LANG": "C.UTF-8",
        "KUBECONFIG": str(home / "kubeconfig"),
        "CACHELET_SOCKET": os.environ["CACHELET_SOCKET"],
    }
    # Without this folder, fish starts a process that outlives it to read every manual page.
    (home / ".local/share/fish/generated_completions").mkdir(parents=True)
    terminal, its_end = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
    process = subprocess.Popen(["setsid", "--ctty", *COMMANDS[shell]], cwd=home, env=env, **streams)

    def read_line():
        screen = b""
        while not (found := re.search(rb"<<(.*?)>>", screen)):
            assert select.select([terminal], [], [], 60)[0], screen
            screen += os.read(terminal, 4096)
        assert not re.search(rb"Traceback|not found|rror", screen), screen
        return found[1].decode().strip()

    def complete(typed):
        os.write(terminal, f"{typed}\t\x14".encode())
        return read_line()

    try:
        assert read_line() == "ready"
        yield complete
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
        os.close(its_end)


def load(shell, program):
    return f"{program} completion fish | source" if shell == "fish" else f"source <({program} completion {shell})"


@pytest.mark.parametrize("shell", SETUP)
def test_cachelet(shell, daemon, tmp_path):
    daemon.runtime.start(PodSpec("shop/web"))
    lines = {
        "cachelet expl": "cachelet explain",
        "cachelet import gor": "cachelet import goresctrl",
        "cachelet plan --prof": "cachelet plan --profile",
        "cachelet plan --profile amd-g": "cachelet plan --profile amd-gaps",
        "cachelet plan --profile=amd-g": "cachelet plan --profile=amd-gaps",
        "cachelet import goresctrl --profile amd-g": "cachelet import goresctrl --profile amd-gaps",
        "cachelet plan -f my": r"cachelet plan -f my\ pods.yaml",
        "cachelet plan --config=kubec": "cachelet plan --config=kubeconfig",
        "cachelet import koordinator my": r"cachelet import koordinator my\ pods.yaml",
        r"cachelet plan -f my\ pods.yaml -o js": r"cachelet plan -f my\ pods.yaml -o json",
        "cachelet explain sh": "cachelet explain shop/web",
        "cachelet explain --socket none sh": "cachelet explain --socket none sh",
    }
    with interactive(shell, tmp_path, load(shell, "cachelet")) as complete:
        assert {typed: complete(typed) for typed in lines} == lines


def test_zsh_completes_at_the_first_tab_with_the_script_in_its_fpath(cachelet, tmp_path):
    (tmp_path / "functions").mkdir()
    (tmp_path / "functions/_cachelet").write_text(cachelet("completion", "zsh").out)
    with interactive("zsh", tmp_path, "") as complete:
        assert complete("cachelet expl") == "cachelet explain"


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_kubectl_cachelet(shell, cachelet, tmp_path):
    need(KUBECTL.exists(), "kubectl is not installed; run `make lab`")
    (tmp_path / "bin").mkdir()
    for name, module in (("kubectl-cachelet", "main"), ("kubectl_complete-cachelet", "completion")):
        script = tmp_path / "bin" / name
        script.write_text(f"#!{sys.executable}\nfrom cachelet.cli.kubectl.{module} import main\nmain()\n")
        script.chmod(0o755)
    lines = {
        "kubectl cachel": "kubectl cachelet",
        "kubectl cachelet nei": "kubectl cachelet neighbours",
        "kubectl cachelet top --sort": "kubectl cachelet top --sort-by",
        "kubectl cachelet top --sort-by=ca": "kubectl cachelet top --sort-by=cache",
        "kubectl cachelet throttle depl": "kubectl cachelet throttle deployment/",
        "kubectl cachelet nodes --context sta": "kubectl cachelet nodes --context staging",
        "kubectl cachelet nodes --kubeconfig kubec": "kubectl cachelet nodes --kubeconfig kubeconfig",
    }
    with interactive(shell, tmp_path, load(shell, "kubectl")) as complete:
        assert {typed: complete(typed) for typed in lines} == lines
