"""Read a member from files: what `restow snapshot` saves, or what `kubectl get -A` prints."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from restow.capacity.inventory import KINDS, Inventory, Kind
from restow.capacity.node_pools import NodePool
from restow.manifests.files import Manifest, each_manifest, source_of
from restow.model.admission import MutatingWebhookConfiguration
from restow.model.errors import InputError, blaming
from restow.model.meta import group_of
from restow.model.view import decode

MARKER = {"apiVersion": "restow.dev/v1", "kind": "Snapshot"}
"""The first item of our own snapshots: it gives their version, and says that they are complete."""

UNREAD = (
    *("managedFields", "args", "command", "env", "envFrom", "volumeMounts", "sources"),
    *("state", "lastState", "hostIPs", "podIPs", "addresses", "images", "nodeInfo"),
)
"""Large fields that are skipped when reading. No view of a member's objects may use these names."""

_KINDS = {(group_of(kind.api_version), kind.kind.lower()): kind for kind in KINDS}


def kind_of(manifest: Manifest) -> Kind | None:
    kind = _KINDS.get((group_of(manifest.api_version), manifest.kind.lower()))
    if kind and kind.kind != manifest.kind:
        raise InputError(f"{manifest}: kind: did you mean {kind.kind}?")
    return kind


def read_snapshot(paths: Sequence[str | Path], pools: Iterable[NodePool] = ()) -> Inventory:
    """Ignores other kinds. A malformed object is an error, since the count would be wrong."""
    inventory, views = Inventory(pools=pools), set[type]()
    for manifest in each_manifest(paths, unread=UNREAD):
        if kind := kind_of(manifest):
            views.add(kind.view)
            with blaming(manifest):
                if not manifest.name:
                    raise InputError("metadata.name: missing")
                inventory.put(decode(manifest.raw, kind.view))
        elif manifest.kind == MARKER["kind"] and group_of(manifest.api_version) == "restow.dev":
            if manifest.api_version != MARKER["apiVersion"]:
                raise InputError(f"{manifest}: saved by a later release of Restow; upgrade")
            views.update(kind.view for kind in KINDS)
    if not views:
        raise InputError(
            f"{', '.join(map(source_of, paths))}: no nodes, pods or other objects of a member. "
            "Save a snapshot with `restow snapshot`."
        )
    inventory.knows_webhooks = MutatingWebhookConfiguration in views
    return inventory
