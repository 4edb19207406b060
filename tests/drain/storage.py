"""A stand-in for a storage driver, and for the kubelet's part in mounting volumes.

Kubernetes' own attach/detach controller makes the VolumeAttachments and keeps `volumesAttached`.
The provider behind the driver does one operation at a time.
"""

import asyncio
import time
from contextlib import suppress

from restow.drain.views import ATTACHMENTS, Attachment, Node, Pod
from restow.kube.cache import Cache, watching
from restow.kube.errors import NotFoundError
from restow.kube.resources import CLAIMS, NODES, PODS, VOLUMES
from restow.model.meta import Key, Object
from restow.model.storage import Claim
from restow.model.view import Tree
from restow.runtime.queue import WorkQueue
from restow.runtime.tasks import running
from restow.sandbox.kubelet import READY

DRIVER = "disks.example.com"
NEEDS_DISKS = "example.com/ready-when-mounted"


class _Volume(Object):
    spec: Tree = {}


class Storage:
    def __init__(self, api, seconds=0.0):
        self.api, self.seconds = api, seconds
        self.stuck = set()
        """(operation, volume) pairs that the provider sits on, until `release`."""
        self.done = {}
        """When each (operation, volume) last ended."""
        self.attachments = Cache(api, ATTACHMENTS, Attachment)
        self.pods = Cache(api, PODS, Pod)
        self.nodes = Cache(api, NODES, Node)
        self._claims = Cache(api, CLAIMS, Claim)
        self._volumes = Cache(api, VOLUMES, _Volume)
        self._provider = asyncio.Lock()
        self._operations, self._mounts = WorkQueue("provider"), WorkQueue("mounts")
        self._pods_on = self.pods.index(lambda pod: [pod.spec.node_name])
        self.attachments.subscribe(lambda _, new: new and self._operations.add(new.metadata.key))
        self.pods.subscribe(lambda old, new: self._mounts.add((new or old).spec.node_name))
        self.nodes.subscribe(lambda _, new: new and self._mounts.add(new.metadata.name))

    async def run(self):
        caches = self.attachments, self.pods, self.nodes, self._claims, self._volumes
        async with watching(*caches), running(self._mounts.run(self._mount, 4)):
            await self._operations.run(self._operate, 64)

    def release(self, *operations):
        self.stuck.difference_update(operations)
        for attachment in self.attachments:
            self._operations.add(attachment.metadata.key)

    def is_detaching(self, volume):
        return any(a.volume == volume and a.metadata.deletion_timestamp for a in self.attachments)

    async def _operate(self, key):
        attachment = self.attachments.get(key)
        if attachment is None:
            return
        operation = "detach" if attachment.metadata.deletion_timestamp else "attach"
        due = (
            attachment.metadata.finalizers
            if operation == "detach"
            else not attachment.status.attached
        )
        if not due or (operation, attachment.volume) in self.stuck:
            return
        with suppress(NotFoundError):
            if operation == "attach":
                await self.api.patch(
                    ATTACHMENTS, key, {"metadata": {"finalizers": [f"{DRIVER}/a"]}}
                )
            async with self._provider:
                await asyncio.sleep(self.seconds)
            self.done[operation, attachment.volume] = time.time()
            if operation == "attach":
                patch = {"status": {"attached": True}}
                written = await self.api.patch(ATTACHMENTS, key, patch, subresource="status")
                self.attachments.observe(written)
            else:
                await self.api.patch(ATTACHMENTS, key, {"metadata": {"finalizers": None}})
                self.attachments.changed(attachment, deleted=True)

    async def _mount(self, name):
        node = self.nodes.get(Key("", name))
        if node is None or node.unreachable:
            return
        pods = [self.pods.get(key) for key in self._pods_on.get(name, ())]
        needs = [(pod, set(self._disks(pod))) for pod in pods if not pod.finished]
        in_use = sorted(set().union(*(disks for _, disks in needs)))
        if in_use != sorted(node.status.volumes_in_use):
            patch = {"status": {"volumesInUse": in_use}}
            await self.api.patch(NODES, node.metadata.key, patch, subresource="status")
        attached = {volume.name for volume in node.status.volumes_attached}
        for pod, disks in needs:
            notes = pod.metadata.annotations
            if NEEDS_DISKS in notes and notes[READY] == "false" and disks <= attached:
                with suppress(NotFoundError):
                    patch = {"metadata": {"annotations": {READY: "true"}}}
                    await self.api.patch(PODS, pod.metadata.key, patch)

    def _disks(self, pod):
        for source in pod.spec.volumes:
            claim = source.get("persistentVolumeClaim", {}).get("claimName")
            if "ephemeral" in source:
                claim = f"{pod.metadata.name}-{source['name']}"
            if claim:
                bound = self._claims.get(Key(pod.metadata.namespace, claim))
                if bound is None:
                    continue
                source = self._volumes.get(Key("", bound.spec.volume_name)).spec
            if csi := source.get("csi"):
                yield f"kubernetes.io/csi/{csi['driver']}^{csi['volumeHandle']}"
            elif ebs := source.get("awsElasticBlockStore"):
                yield f"kubernetes.io/csi/ebs.csi.aws.com^{ebs['volumeID'].rpartition('/')[2]}"
