"""Detect that an object is not ready, by the status conventions of Kubernetes' controllers."""

from collections.abc import Collection
from typing import Any

from restow.interpreter.conditions import is_true, listed
from restow.model.view import Tree

READY_COUNTS = ("readyReplicas", "availableReplicas")

_READY = ("Ready", "Available", "Healthy", "Established", "Accepted", "Programmed")
_NOT_READY = ("Stalled", "Reconciling", "Failed")
_BAD_PHASES = ("Pending", "Failed", "Error")


def generation_in(value: Any) -> int | None:
    """Parse a generation. Some kinds write it as text, and some write a hash, which gives None."""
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
    """Whether too few replicas are ready. A declared count that is absent means 0."""
    status = status_of(tree)
    counts = (status.get(name, 0) for name in READY_COUNTS if name in declared or name in status)
    return type(wanted) is int and any(type(count) is int and count < wanted for count in counts)


def is_silent(tree: Tree, on_hub: Tree) -> bool:
    """Whether the copy lacks a status that other members' copies have reported to the hub.

    A schema cannot show whether a controller has yet to act or the kind has no controller. A report
    from another member shows that it has one.
    """
    status, others = status_of(tree), status_of(on_hub)
    said = [each.get("type") for each in listed(status)]
    known = [each.get("type") for each in listed(others)]
    if any(type in known and type not in said for type in ("Ready", "Available")):
        return True
    return not status and bool(others.get("observedGeneration") or listed(others))
