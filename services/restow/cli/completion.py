"""restow completion"""

from typing import Literal

from restow.cli.main import build


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that completes commands and flags in a shell.

    Save it as `~/.local/share/bash-completion/completions/restow`, as `_restow` in a folder of
    zsh's `$fpath`, or as `~/.config/fish/completions/restow.fish`. To try it in this bash, run
    `source <(restow completion bash)`.

    Parameters
    ----------
    shell
        bash, zsh or fish.
    """
    print(build().generate_completion(shell=shell))
