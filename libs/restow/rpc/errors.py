"""The error of a failed gRPC call. It stands apart so that offline commands need not load gRPC."""

from restow.model.errors import RestowError


class CallError(RestowError):
    """A call got no answer."""
