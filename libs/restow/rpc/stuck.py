"""Moved. Import these names from where they are defined."""

from restow.rpc.messages import read_report, to_message

__all__ = ["read_report", "to_message"]
