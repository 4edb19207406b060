"""The limits that servers enforce and clients keep to, and the error of a failed call.

They stand apart so that offline commands need not load gRPC.
"""

from restow.model.errors import RestowError

MAX_MESSAGE_BYTES = 16 * 2**20
MAX_CONCURRENT_CALLS = 1024
"""Open streams included."""

MAX_BATCH = 1000
"""The most estimate requests or reservations in one message."""
MAX_ASSUMED = 10_000
MAX_TEMPLATE_BYTES = 2**20
MAX_RESERVATIONS = 500_000
"""The most reservations on one Reserve stream."""

HEARTBEAT = 5.0
"""The longest silence of a healthy Watch stream, in seconds."""

MAX_INT32 = 2**31 - 1


class CallError(RestowError):
    """A call got no answer."""
