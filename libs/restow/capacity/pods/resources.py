"""Adds up the resources of a pod's containers, as kube-scheduler does.

Amounts are in thousandths of a unit, even of a byte. Only `requests_of` rounds them.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from sys import intern
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from restow.model.pod import Container, PodSpec, PodStatus, Resources
from restow.model.quantity import Quantity, ResourceList, read_thousandths, rounded

Amounts: TypeAlias = dict[str, int]
Pairs: TypeAlias = tuple[tuple[str, int], ...]
"""Amounts in order of name, so that they can be hashed."""

Role: TypeAlias = Literal["app", "sidecar", "init", "pod"]

LARGEST = 2**52
"""Amounts are capped at 4 PiB, so that their sums fit in 64 bits and stay exact as floats."""


class Part(Struct, frozen=True, gc=False, order=True):
    """The requests and limits of one container, or the pod-level ones."""

    name: str
    role: Role
    requests: Pairs
    limits: Pairs


def pairs(resources: ResourceList) -> Pairs:
    """Parses a resource list into thousandths, sorted by name."""
    found = []
    for name in resources:
        found.append(_pair(name, resources[name]))
    found.sort()
    return tuple(found)


def frozen(amounts: Mapping[str, int]) -> Pairs:
    return tuple(sorted(amounts.items()))


def parts_of(spec: PodSpec) -> list[Part]:
    """Returns each container's resources. As in the API server, requests default to limits."""
    parts = []
    for each in spec.containers:
        parts.append(_container(each, "app"))
    for each in spec.init_containers:
        parts.append(_container(each, "sidecar" if each.restart_policy == "Always" else "init"))
    if spec.resources and (spec.resources.requests or spec.resources.limits):
        parts.append(_whole_pod(spec.resources, parts))
    return parts


def resized(parts: Sequence[Part], status: PodStatus) -> list[Part]:
    """During an in-place resize, a container holds the larger of its old and new requests."""
    statuses = {
        each.name: each for each in status.container_statuses + status.init_container_statuses
    }
    infeasible = any(
        each.type == "PodResizePending" and each.reason == "Infeasible"
        for each in status.conditions
    )
    result = []
    for part in parts:
        found = statuses.get(part.name)
        if found and found.resources is not None and part.role in ("app", "sidecar"):
            held = {} if infeasible else dict(part.requests)
            raise_to(held, pairs(found.resources.requests) + pairs(found.allocated_resources))
            part = replace(part, requests=frozen(held))
        result.append(part)
    return result


def total(parts: Iterable[Part], of: Literal["requests", "limits"]) -> Amounts:
    """Init containers run one at a time, each beside the sidecars that started before it."""
    running: Amounts = {}
    sidecars: Amounts = {}
    starting: Amounts = {}
    whole: Pairs = ()
    for part in parts:
        own, role = part.requests if of == "requests" else part.limits, part.role
        if role == "pod":
            whole = own
        elif role == "init":
            raise_to(starting, [(name, value + sidecars.get(name, 0)) for name, value in own])
        else:
            for name, value in own:
                running[name] = running.get(name, 0) + value
            if role == "sidecar":
                add(sidecars, own)
    if starting:
        raise_to(running, starting.items())
    if whole:
        running.update(whole)
    return running


def requests_of(parts: Iterable[Part], overhead: Pairs) -> Pairs:
    """Returns the pod's effective requests, with its overhead and one pod slot."""
    requests = total(parts, "requests")
    if overhead:
        add(requests, overhead)
    found = [("pods", 1)]
    for name, value in requests.items():
        if value and name != "pods":
            # This inlines `rounded`, because the call would slow every estimate.
            found.append((name, value if name == "cpu" else -(-value // 1000)))
    found.sort()
    return tuple(found)


def add(amounts: Amounts, more: Iterable[tuple[str, int]], times: int = 1) -> None:
    for name, value in more:
        amounts[name] = amounts.get(name, 0) + value * times


def raise_to(amounts: Amounts, floor: Iterable[tuple[str, int]]) -> None:
    for name, value in floor:
        if value > amounts.get(name, -1):
            amounts[name] = value


@lru_cache(maxsize=16384)
def _pair(name: str, quantity: Quantity) -> tuple[str, int]:
    """The cache lets records share a pair. A capped amount stays above what any node can offer."""
    value = read_thousandths(name, quantity)
    if value > LARGEST and rounded(name, value) > LARGEST:
        value = (LARGEST + 1) * (1 if name == "cpu" else 1000)
    return intern(name), value


def _container(container: Container, role: Role) -> Part:
    requests, limits = container.resources.requests, container.resources.limits
    if not limits:
        return Part(container.name, role, pairs(requests), ())
    return Part(container.name, role, pairs(limits | requests), pairs(limits))


def _whole_pod(resources: Resources, containers: Sequence[Part]) -> Part:
    requests, limits = dict(pairs(resources.requests)), dict(pairs(resources.limits))
    for name, value in total(containers, "limits").items():
        if name.startswith("hugepages-") and name not in requests:
            limits.setdefault(name, value)
    if limits:
        summed = total(containers, "requests")
        requests = limits | {n: summed[n] for n in ("cpu", "memory") if n in summed} | requests
    return Part("", "pod", frozen(requests), frozen(limits))
