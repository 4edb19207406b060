"""What callers catch. It stands apart so that offline commands need not import gRPC."""

from restow.model.errors import RestowError


class CallError(RestowError):
    """A call got no answer."""
