"""PersistentVolume and PersistentVolumeClaim."""

import re

from restow.interpreter.builtin.kind import BuiltIn, Statuses, first_phase
from restow.interpreter.fields import drop, find, mapping, read, write
from restow.model.view import Tree

_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_BINDING_NOTES = (
    _BOUND_BY_CONTROLLER,
    "pv.kubernetes.io/bind-completed",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
    "volume.beta.kubernetes.io/storage-provisioner",
)
_PROVISIONED = re.compile(r"pvc-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def _was_bound_here(tree: Tree) -> bool:
    return _BOUND_BY_CONTROLLER in mapping(tree, "metadata.annotations")


def _strip_claim(claim: Tree) -> None:
    # A volume that the user named stays: without it the claim would get a new, empty one.
    if _was_bound_here(claim) or _PROVISIONED.fullmatch(read(claim, "spec.volumeName", "")):
        drop(claim, "spec", "volumeName")
    drop(claim, "metadata.annotations", *_BINDING_NOTES)


def _strip_volume(volume: Tree) -> None:
    if _was_bound_here(volume):
        drop(volume, "spec", "claimRef")
    drop(volume, "spec.claimRef", "uid", "resourceVersion")
    drop(volume, "metadata.annotations", _BOUND_BY_CONTROLLER)


def _keep(path: str, desired: Tree, observed: Tree) -> None:
    if value := find(observed, path):
        write(desired, path, value)


def _retain_claim(desired: Tree, observed: Tree) -> None:
    _keep("spec.volumeName", desired, observed)
    if find(desired, "spec.storageClassName") is None:  # it cannot be unset
        _keep("spec.storageClassName", desired, observed)


def _in_phase(tree: Tree, statuses: Statuses, *order: str) -> Tree:
    return mapping(tree, "status") | {"phase": first_phase(statuses, order)}


CLAIM = BuiltIn(
    retain=_retain_claim,
    aggregate=lambda claim, statuses: _in_phase(claim, statuses, "Lost", "Pending", "Bound"),
    health=lambda claim: read(claim, "status.phase", "") == "Bound",
    strip=_strip_claim,
)
VOLUME = BuiltIn(
    retain=lambda desired, observed: _keep("spec.claimRef", desired, observed),
    aggregate=lambda volume, statuses: _in_phase(
        volume, statuses, "Failed", "Pending", "Available", "Bound", "Released"
    ),
    strip=_strip_volume,
)
