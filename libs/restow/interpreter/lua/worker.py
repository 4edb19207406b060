"""A worker process: answers requests on standard input until it closes."""

import resource
import signal
import sys
from contextlib import suppress

import msgspec

from restow.interpreter.lua.messages import CPU_SECONDS, LENGTH, Request
from restow.interpreter.lua.sandbox import Sandbox

# The sandbox stops a loop itself, and can name the line. It cannot stop a pattern match.
_GRACE_SECONDS = 0.1
# Lua's own cap does not see what Python builds on a script's behalf.
_PROCESS_BYTES = 512 << 20


def _is_late() -> bool:
    """By the timer that kills: on a busy host, other CPU clocks drift from it."""
    return signal.getitimer(signal.ITIMER_PROF)[0] < _GRACE_SECONDS


def serve() -> None:
    sandbox, read_request = Sandbox(_is_late), msgspec.json.Decoder(Request).decode
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    with suppress(ValueError, OSError):  # a lower limit is in force, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (_PROCESS_BYTES, _PROCESS_BYTES))
    replies.write(b"\n")
    replies.flush()
    while header := requests.read(LENGTH.size):
        request = read_request(requests.read(*LENGTH.unpack(header)))
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS + _GRACE_SECONDS)
        reply = msgspec.json.encode(sandbox.answer(request))
        signal.setitimer(signal.ITIMER_PROF, 0)
        replies.write(LENGTH.pack(len(reply)) + reply)
        replies.flush()


if __name__ == "__main__":
    serve()
