"""Read the file that `--node-pools` names."""

import re
from collections import Counter
from pathlib import Path

from restow.capacity.node_pools import MOST_NODES, NodePool
from restow.manifests.files import read_documents
from restow.manifests.unknown_fields import unknown_fields
from restow.model.errors import InputError, blaming
from restow.model.text import quoted
from restow.model.view import View, decode

# A template may be a copy of a real node, whose metadata and status hold much that is not read.
_UNREAD = re.compile(
    r"template\.(metadata\.(?!label)|status\.(?!alloc)|spec\.(podCIDRs?|providerID)$)"
)


class _File(View, forbid_unknown_fields=True):
    pools: tuple[NodePool, ...]


def read_pools(path: str | Path | None) -> list[NodePool]:
    if path is None:
        return []
    documents = read_documents(path)
    with blaming(path):
        if not documents:
            raise InputError("pools: missing")
        pools = [pool for document in documents for pool in decode(document, _File).pools]
        for document in documents:
            for field in unknown_fields(decode(document, dict), _File):
                if not _UNREAD.search(field):
                    raise InputError(f"unknown field {quoted(field)}")
        for name, count in Counter(pool.name for pool in pools).items():
            if count > 1:
                raise InputError(f"pools: {count} are named {name}")
        if sum(pool.max_nodes for pool in pools) > MOST_NODES:
            raise InputError(f"pools: maxNodes add up to more than {MOST_NODES}")
    return pools
