"""Moved. Import these names from where they are defined."""

from restow.kube.hub_config import MEMBER_FINALIZER, member_connection

__all__ = ["MEMBER_FINALIZER", "member_connection"]
