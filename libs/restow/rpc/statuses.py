"""Moved. Import these names from where they are defined."""

from restow.rpc.server import Context, RefusalError, abort, check_batch, code_of

__all__ = ["Context", "RefusalError", "abort", "check_batch", "code_of"]
