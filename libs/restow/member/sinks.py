"""Put what a watch sees into an inventory, and take out what a new list no longer has."""

from collections.abc import Callable, Iterable

from restow.capacity.inventory import Inventory
from restow.capacity.request import Owner
from restow.kube.listing import report_malformed
from restow.kube.resources import Resource
from restow.kube.wire import Malformed
from restow.member.pod_wire import SeenPod
from restow.model.errors import InputError
from restow.model.meta import Key, Object
from restow.model.pod import Pod


class ObjectSink:
    """An object that cannot be read counts as absent, as it would after a fresh start."""

    def __init__(self, inventory: Inventory, resource: Resource, view: type[Object]) -> None:
        self._inventory, self._resource, self._view = inventory, resource, view
        self._unseen: set[Key] = set()

    def begin_list(self) -> None:
        self._unseen = set(self._inventory.keys(self._view))

    def listed(self, items: Iterable[Object | Malformed]) -> None:
        for item in items:
            self._unseen.discard(_key(item))
            self.changed(item, deleted=False)

    def end_list(self) -> None:
        while self._unseen:
            self._inventory.remove(self._view, self._unseen.pop())

    def changed(self, item: Object | Malformed, deleted: bool) -> None:
        if not (deleted or isinstance(item, Malformed)):
            try:
                return self._inventory.put(item)
            except InputError as error:
                report_malformed(self._resource, Malformed(_key(item), str(error)))
        return self._inventory.remove(self._view, _key(item))


class PodSink:
    def __init__(self, inventory: Inventory) -> None:
        self.on_unbound: Callable[[Key, Pod | None], object] = lambda _key, _pod: None
        """Hears of each change of a pod that has no node, and None once it has one or is gone."""
        self.on_owner: Callable[[str, Owner], object] = lambda _namespace, _owner: None
        """Hears of a workload whose count of pods may have changed."""
        self._inventory = inventory
        self._unseen: set[object] = set()
        self._unbound: dict[object, Key] = {}
        self._named: dict[Key, object] = {}

    def begin_list(self) -> None:
        self._unseen = set(self._inventory.pod_identities())

    def listed(self, items: Iterable[SeenPod | Malformed]) -> None:
        for item in items:
            if not isinstance(item, Malformed):
                self._unseen.discard(item.identity)
                self._put(item)

    def end_list(self) -> None:
        unseen, self._unseen = self._unseen, set()
        for identity in unseen:
            assert isinstance(identity, int)
            self._put(SeenPod(identity, "", None))

    def changed(self, item: SeenPod | Malformed, deleted: bool) -> None:
        if not isinstance(item, Malformed):
            self._put(SeenPod(item.identity, "", None) if deleted else item)

    def _put(self, pod: SeenPod) -> None:
        identity, node, record, unbound = pod
        old = self._inventory.pods.get(identity)
        self._inventory.put_pod(identity, node, record)
        before = old[1] if old else None
        if before is not record:
            if before and before.owner:
                self.on_owner(before.namespace, before.owner)
            if record and record.owner:
                self.on_owner(record.namespace, record.owner)
        if unbound:
            self._unbound[identity] = name = unbound.metadata.key
            self._named[name] = identity
            self.on_unbound(name, unbound)
        # A list may bring a pod's successor of the same name before the pod is found to be gone.
        elif (key := self._unbound.pop(identity, None)) and self._named.get(key) == identity:
            del self._named[key]
            self.on_unbound(key, None)


def _key(item: Object | Malformed) -> Key:
    return item.key if isinstance(item, Malformed) else item.metadata.key
