"""Shell completion: the command that prints a shell's script, and the words that it offers."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from cachelet.errors import InputError, OperationError

# typer works out the words, but its own scripts cannot complete `--flag=value`, and zsh's misses the first Tab when it
# is loaded from fpath. zsh asks as fish does, because that answer is plain lines of a word, a tab and its description.
_SCRIPTS = {
    "bash": r"""_cachelet_completion() {
    local IFS=$'\n' word typed=()
    for word in "${COMP_WORDS[@]:0:COMP_CWORD}"; do
        [[ $word == = ]] || typed+=("$word")
    done
    word=${COMP_WORDS[COMP_CWORD]#=}
    COMPREPLY=($(COMP_WORDS="${typed[*]} $word" COMP_CWORD=${#typed[@]} _CACHELET_COMPLETE=complete_bash "$1"))
}
complete -o default -F _cachelet_completion cachelet
""",
    "zsh": r"""#compdef cachelet
_cachelet() {
    local -a offered
    offered=(${(f)"$(_TYPER_COMPLETE_ARGS="${words[1,CURRENT-1]} $PREFIX" _TYPER_COMPLETE_FISH_ACTION=get-args \
        _CACHELET_COMPLETE=complete_fish cachelet)"})
    offered=(${${offered//:/\\:}/$'\t'/:})
    compset -P 1 '--*='
    _describe cachelet offered || _files
}
if [[ $funcstack[1] == _cachelet ]]; then _cachelet; else compdef _cachelet cachelet; fi
""",
    "fish": r"""function __cachelet_has_words
    set -l line (commandline -cp | string collect)
    set -l flag (commandline -ct | string match -r -- '^--[^=]+=')
    set -g __cachelet_words "$flag"(_TYPER_COMPLETE_ARGS=$line _TYPER_COMPLETE_FISH_ACTION=get-args \
        _CACHELET_COMPLETE=complete_fish cachelet | string match -rv '^$')
    set -q __cachelet_words[1]
end
complete --command cachelet --condition __cachelet_has_words --no-files --arguments '$__cachelet_words'
""",
}


def completion(
    shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument(metavar="SHELL", help="bash, zsh or fish.")],
) -> None:
    """Print a shell's completion script.

    \b
    Examples:
      source <(cachelet completion bash)
      cachelet completion zsh > "${fpath[1]}/_cachelet"
      cachelet completion fish > ~/.config/fish/completions/cachelet.fish
    """
    print(_SCRIPTS[shell], end="")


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
