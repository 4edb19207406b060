"""Moved. Import these names from where they are defined."""

from restow.kube.protobuf import tree_of

__all__ = ["tree_of"]
