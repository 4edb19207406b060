"""The signs in a status, shared by Kubernetes' controllers, that an object is not ready."""

from collections.abc import Collection
from typing import Any

from restow.interpreter.conditions import is_true, listed
from restow.model.view import Tree

READY_COUNTS = ("readyReplicas", "availableReplicas")

_READY = ("Ready", "Available", "Healthy", "Established", "Accepted", "Programmed")
_NOT_READY = ("Stalled", "Reconciling", "Failed")
_BAD_PHASES = ("Pending", "Failed", "Error")


def generation_in(value: Any) -> int | None:
    """Some kinds write a generation as text, and some write a hash there, which says nothing."""
    if isinstance(value, str) and value.isascii() and value.isdecimal() and len(value) < 8:
        return int(value)
    return value if type(value) is int else None


def status_of(tree: Tree) -> Tree:
    status = tree.get("status")
    return status if isinstance(status, dict) else {}


def denies_health(tree: Tree, generation: int) -> bool:
    """Whether the status says that it is not ready, or speaks of an earlier `generation`."""
    status = status_of(tree)
    readiness = [each for each in listed(status) if each.get("type") in _READY]
    observed = (generation_in(each.get("observedGeneration")) for each in (status, *readiness))
    if any(each is not None and each < generation for each in observed):
        return True
    if is_true(status, *_NOT_READY):
        return True
    if status.get("phase") == "Succeeded" or is_true(status, "Complete", "Succeeded"):
        return False  # work that is done has nothing left to be ready
    if readiness:
        return any(each.get("status") != "True" for each in readiness)
    return status.get("ready") is False or status.get("phase") in _BAD_PHASES


def lacks_replicas(tree: Tree, wanted: Any, declared: Collection[str]) -> bool:
    """Controllers leave a zero out, so a declared count that is absent says that none is ready."""
    status = status_of(tree)
    counts = (status.get(name, 0) for name in READY_COUNTS if name in declared or name in status)
    return type(wanted) is int and any(type(count) is int and count < wanted for count in counts)


def is_silent(tree: Tree, on_hub: Tree) -> bool:
    """Whether the copy leaves unsaid what other members have told the hub about their copies.

    A schema does not tell a controller that has yet to act from a kind that has none by design.
    That another member reports does.
    """
    status, others = status_of(tree), status_of(on_hub)
    said = [each.get("type") for each in listed(status)]
    known = [each.get("type") for each in listed(others)]
    if any(type in known and type not in said for type in ("Ready", "Available")):
        return True
    return not status and bool(others.get("observedGeneration") or listed(others))
