"""The gRPC status that each of Restow's errors becomes."""

from typing import Any, NoReturn, TypeAlias

import grpc

from restow.kube.errors import ApiError, KubeError, NotFoundError
from restow.model.errors import InputError, RestowError
from restow.model.text import shorten
from restow.rpc.limits import MAX_BATCH

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"


class RefusalError(RestowError):
    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


def check_batch(field: str, size: int) -> None:
    if size > MAX_BATCH:
        message = f"{field}: {size} are more than the {MAX_BATCH} allowed in one message"
        raise RefusalError(grpc.StatusCode.RESOURCE_EXHAUSTED, message)


async def abort(context: Context, error: RestowError) -> NoReturn:
    # A status travels in a header, and a long header is dropped with the status.
    await context.abort(code_of(error), shorten(str(error), 500))


def code_of(error: RestowError) -> grpc.StatusCode:
    match error:
        case RefusalError():
            return error.code
        case InputError():
            return grpc.StatusCode.INVALID_ARGUMENT
        case NotFoundError():
            return grpc.StatusCode.NOT_FOUND
        case ApiError(code=403):
            return grpc.StatusCode.FAILED_PRECONDITION
        case KubeError():
            return grpc.StatusCode.UNAVAILABLE
    return grpc.StatusCode.INTERNAL
