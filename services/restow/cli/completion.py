"""restow completion"""

from typing import Literal

from restow.cli.main import build

# The generated script only defines its function. This runs it from _restow, or registers it.
_ZSH_ENTRY = """
if [[ $funcstack[1] == _restow ]]; then _cyclopts_restow "$@"
else compdef _cyclopts_restow restow; fi"""


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that completes commands and flags in a shell.

    Save it as `~/.local/share/bash-completion/completions/restow`, as `_restow` in a folder of
    zsh's `$fpath`, or as `~/.config/fish/completions/restow.fish`. To try it at once, run
    `source <(restow completion bash)`.

    Parameters
    ----------
    shell
        bash, zsh or fish.
    """
    print(build().generate_completion(shell=shell) + _ZSH_ENTRY * (shell == "zsh"))
