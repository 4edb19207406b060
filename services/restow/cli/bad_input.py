"""Name each bad object of a command's files, and let the command go on with the others."""

from restow.cli.output import print_error
from restow.model.errors import RestowError

_MOST_SHOWN = 100


class BadInput:
    """True once it has heard of one, so that the command ends with status 2."""

    def __init__(self) -> None:
        self._count = 0

    def __call__(self, error: RestowError | str) -> None:
        self._count += 1
        if self._count <= _MOST_SHOWN:
            print_error(str(error))
        elif self._count == _MOST_SHOWN + 1:
            print_error(f"only the first {_MOST_SHOWN} bad objects are named")

    def __bool__(self) -> bool:
        return self._count > 0
