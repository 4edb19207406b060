"""Read a command line with kubectl's habits, and say plainly what is wrong with one."""

from cyclopts import CycloptsError, MissingArgumentError, UnknownCommandError, UnusedCliTokensError

from restow.model.text import quoted


def as_kubectl_reads(words: list[str]) -> list[str]:
    match words:
        case ["help", *command]:
            return [*command, "--help"]
        case ["version"]:
            return ["--version"]
        case ["drain", *_]:
            # A bare --dry-run never takes the next word, which the parser cannot be told.
            return ["--dry-run=client" if word == "--dry-run" else word for word in words]
    return words


def complaint(error: CycloptsError) -> str:
    cause, unused = str(error), next(iter(error.unused_tokens or ()), "")
    if isinstance(error, UnusedCliTokensError):
        cause = f"unexpected argument {quoted(unused)}"
    elif isinstance(error, UnknownCommandError) and unused.startswith("-"):
        cause = f"give the command first, and {quoted(unused)} after it"
    elif isinstance(error, MissingArgumentError) and error.argument:
        cause = f"{error.argument.name} needs a value"
        if not error.keyword:
            cause = f"{error.argument.name} is missing"
    return f"{cause}\nSee `{' '.join(['restow', *(error.command_chain or ())])} --help`."
