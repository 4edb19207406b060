"""restow completion"""

from typing import Literal

from restow.cli.main import build


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that completes commands and flags in a shell.

    For bash, add `source <(restow completion bash)` to ~/.bashrc. For zsh, save it as _restow in
    a folder of $fpath, and for fish as ~/.config/fish/completions/restow.fish.

    Parameters
    ----------
    shell
        bash, zsh or fish.
    """
    print(build().generate_completion(shell=shell))
