"""The ways in which a call to an API server fails."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from restow.model.errors import InputError, RestowError
from restow.model.view import View
from restow.runtime.queue import StaleError

PROTOBUF_MAGIC = b"k8s\0"


class StatusCause(View):
    reason: str = ""
    message: str = ""
    field: str = ""


class Details(View):
    causes: tuple[StatusCause, ...] = ()


class ListMeta(View):
    next: str = msgspec.field(default="", name="continue")


class Status(View):
    code: int = 0
    reason: str = ""
    message: str = ""
    details: Details = Details()
    metadata: ListMeta = ListMeta()


class KubeError(RestowError):
    """Any failure of a call."""


class UnreachableError(KubeError):
    """No answer came. A write may or may not have happened."""


class CutShortError(UnreachableError):
    """The server took the request, but its answer broke off or stalled."""


class CredentialsError(KubeError):
    """There are no credentials to send."""


class ApiError(KubeError):
    """The API server answered with an error status."""

    def __init__(self, status: Status) -> None:
        super().__init__(status.message or f"HTTP {status.code}")
        self.code, self.reason, self.causes = status.code, status.reason, status.details.causes
        self.retry_after: int | None = None
        """Seconds until the next try, if the server asked for one."""
        self.next = status.metadata.next
        """After a continue token has expired: a token for the same position in a newer list."""

    @property
    def is_ahead(self) -> bool:
        """Whether the request named a resource version that the server has not reached."""
        return any(cause.reason == "ResourceVersionTooLarge" for cause in self.causes)


class NotFoundError(ApiError):
    pass


class ConflictError(ApiError, StaleError):
    """The object has changed since it was read, or exists already."""


class ExpiredError(ApiError):
    """The resourceVersion or continue token is too old; list again."""


@contextmanager
def blaming_selector(flag: str) -> Iterator[None]:
    """Report the API server's 400 for a user's selector as an error in that flag."""
    try:
        yield
    except ApiError as error:
        if error.code == 400:
            raise InputError(f"{flag}: {error}") from None
        raise


def api_error(status: Status) -> ApiError:
    kinds = {404: NotFoundError, 409: ConflictError, 410: ExpiredError}
    return kinds.get(status.code, ApiError)(status)
