"""A stand-in for a CSI driver: it makes, expands and deletes volumes that hold no data.

Kubernetes' own controllers bind the volumes and protect them while they are in use.
"""

from contextlib import suppress
from functools import partial

from restow.kube.api import Api
from restow.kube.cache import Cache, watching
from restow.kube.errors import ConflictError, NotFoundError
from restow.kube.resources import CLAIMS, VOLUMES, Resource
from restow.model.meta import Key, Object
from restow.model.quantity import ResourceList
from restow.model.storage import ClaimSpec, Phase
from restow.model.view import Tree
from restow.runtime.queue import WorkQueue
from restow.runtime.tasks import running

DRIVER = "sandbox.restow.dev"
DEFAULT_CLASS = "standard"

_CLASSES = Resource("storage.k8s.io/v1", "StorageClass", "storageclasses", namespaced=False)
_DRIVERS = Resource("storage.k8s.io/v1", "CSIDriver", "csidrivers", namespaced=False)
_ASKED_OF = "volume.kubernetes.io/storage-provisioner"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"


class _Spec(ClaimSpec):
    persistent_volume_reclaim_policy: str = ""


class _Status(Phase):
    capacity: ResourceList = {}


class _ClaimOrVolume(Object):
    spec: _Spec = _Spec()
    status: _Status = _Status()


class _Class(Object):
    reclaim_policy: str = "Delete"


async def add_default_class(api: Api) -> None:
    await api.apply(_DRIVERS, {"metadata": {"name": DRIVER}, "spec": {"attachRequired": False}})
    is_default = {"storageclass.kubernetes.io/is-default-class": "true"}
    metadata = {"name": DEFAULT_CLASS, "annotations": is_default}
    await api.apply(
        _CLASSES, {"metadata": metadata, "provisioner": DRIVER, "allowVolumeExpansion": True}
    )


def _enqueue(queue: WorkQueue[Key], _: Object | None, new: Object | None) -> None:
    if new:
        queue.add(new.metadata.key)


class Provisioner:
    """Serves every storage class whose provisioner is DRIVER."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._classes = Cache(api, _CLASSES, _Class)
        self._claims = Cache(api, CLAIMS, _ClaimOrVolume)
        self._volumes = Cache(api, VOLUMES, _ClaimOrVolume)
        self._claim_queue = WorkQueue[Key]("provisioner-claims")
        self._volume_queue = WorkQueue[Key]("provisioner-volumes")
        self._claims.subscribe(partial(_enqueue, self._claim_queue))
        self._volumes.subscribe(partial(_enqueue, self._volume_queue))

    async def run(self) -> None:
        caches = self._classes, self._claims, self._volumes
        async with watching(*caches), running(self._volume_queue.run(self._reclaim)):
            await self._claim_queue.run(self._serve, 4)

    async def _serve(self, key: Key) -> None:
        claim = self._claims.get(key)
        if claim is None or claim.metadata.annotations.get(_ASKED_OF) != DRIVER:
            return
        size = {"storage": claim.spec.resources.requests["storage"]}
        if not claim.spec.volume_name:
            with suppress(ConflictError):
                await self._api.create(VOLUMES, self._volume_for(claim, size))
        elif claim.status.phase == "Bound" and claim.status.capacity != size:
            with suppress(NotFoundError):
                volume = Key("", claim.spec.volume_name)
                await self._api.patch(VOLUMES, volume, {"spec": {"capacity": size}})
                patch = {"status": {"capacity": size}}
                await self._api.patch(CLAIMS, key, patch, subresource="status")

    def _volume_for(self, claim: _ClaimOrVolume, size: ResourceList) -> Tree:
        name, class_name = f"pvc-{claim.metadata.uid}", claim.spec.storage_class_name or ""
        storage_class = self._classes.get(Key("", class_name)) or _Class()
        return {
            "metadata": {"name": name, "annotations": {_PROVISIONED_BY: DRIVER}},
            "spec": {
                "accessModes": claim.spec.access_modes,
                "capacity": size,
                "claimRef": claim.metadata.key._asdict() | {"uid": claim.metadata.uid},
                "csi": {"driver": DRIVER, "volumeHandle": name},
                "persistentVolumeReclaimPolicy": storage_class.reclaim_policy,
                "storageClassName": class_name,
                "volumeMode": claim.spec.volume_mode,
            },
        }

    async def _reclaim(self, key: Key) -> None:
        volume = self._volumes.get(key)
        if (
            volume
            and volume.metadata.annotations.get(_PROVISIONED_BY) == DRIVER
            and volume.status.phase == "Released"
            and volume.spec.persistent_volume_reclaim_policy == "Delete"
        ):
            await self._api.delete(VOLUMES, key, uid=volume.metadata.uid)
