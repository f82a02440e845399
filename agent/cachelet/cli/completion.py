"""Shell completion: the command that prints a shell's script, and the words that it offers."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from cachelet.errors import InputError, OperationError


def completion(
    shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument(metavar="SHELL", help="bash, zsh or fish.")],
) -> None:
    """Print a shell's completion script.

    \b
    Examples:
      source <(cachelet completion bash)
      cachelet completion fish > ~/.config/fish/completions/cachelet.fish
    """
    from typer.completion import get_completion_script  # type: ignore[attr-defined]

    print(get_completion_script(prog_name="cachelet", complete_var="_CACHELET_COMPLETE", shell=shell))


def profiles(incomplete: str) -> list[str]:
    from cachelet.sim.profiles import builtin_profiles

    return [name for name in builtin_profiles() if name.startswith(incomplete)]


def scenarios(incomplete: str) -> list[str]:
    from cachelet.tools.debug.scenario import shipped

    return [name for name in shipped() if name.startswith(incomplete)]


def pods(context: typer.Context, incomplete: str) -> list[str]:
    """A shell expands the words that it is offered, so a name with special characters is left out."""
    import re

    from cachelet.runtime.client import AgentClient
    from cachelet.tools.query import read_status

    with suppress(InputError, OperationError), AgentClient(Path(context.params["socket"]), timeout=2) as client:
        keys = read_status(client).pods
        return [key for key in keys if key.startswith(incomplete) and re.fullmatch(r"[\w./-]+", key)]
    return []
