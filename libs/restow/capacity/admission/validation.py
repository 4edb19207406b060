"""Rejects malformed templates, and predicts which resources the API server finds invalid."""

from collections.abc import Sequence

from restow.capacity.pods.records import Shape
from restow.capacity.pods.resources import Part, total
from restow.capacity.request import EstimateRequest, Reason
from restow.model.errors import InputError
from restow.model.quantity import format_thousandths

MOST_RULES = 1024
"""The most constraints in one pod, since each costs a pass over the nodes. A few dozen is usual."""

_COMMON = ("cpu", "memory")


def check(request: EstimateRequest, shape: Shape) -> None:
    spec = request.template.spec
    for each in spec.topology_spread_constraints:
        for field, value in (("maxSkew", each.max_skew), ("minDomains", each.min_domains)):
            if not 0 < value < 2**31:
                index = spec.topology_spread_constraints.index(each)
                path = f"topologySpreadConstraints[{index}].{field}"
                raise InputError(f"{path}: must be from 1 to {2**31 - 1}")
    affinity = spec.affinity
    rules = len(affinity.pod_affinity.required) + len(affinity.pod_anti_affinity.required)
    rules += len(spec.topology_spread_constraints) + len(request.claim_templates)
    rules += len(spec.volumes) + len(spec.node_selector) + len(shape.requests)
    if required := affinity.node_affinity.required:
        for term in required.node_selector_terms:
            rules += 1 + len(term.match_expressions) + len(term.match_fields)
    if rules > MOST_RULES:
        raise InputError(
            f"more than {MOST_RULES} resources, selectors, affinity terms, spread constraints "
            "and volumes in all"
        )


def refusal(parts: Sequence[Part]) -> Reason | None:
    for part in parts:
        limits, has_huge_pages = dict(part.limits), False
        for name, requested in part.requests:
            if requested > limits.get(name, requested):
                return _too_much(name, f"{described(part)} requests", requested, limits[name])
            if name in _COMMON:
                continue
            has_huge_pages |= name.startswith("hugepages-")
            if requested != limits.get(name) and _is_whole(name):
                message = f"{described(part)} needs a limit of {name} equal to its request"
                return Reason.refusal("invalid", name, message)
        if has_huge_pages and part.role != "pod" and dict(part.requests).keys().isdisjoint(_COMMON):
            what = "asks for huge pages but no CPU or memory"
            message = f"{described(part)} {what}, so it is invalid"
            return Reason.refusal("invalid", "hugepages", message)
        if part.role == "pod":
            containers = [each for each in parts if each is not part]
            summed = total(containers, "requests")
            for name, requested in part.requests:
                if summed.get(name, 0) > requested:
                    return _too_much(name, "the containers request", summed[name], requested)
            for name, limit in part.limits:
                for each in containers:
                    if each.role == "app" and (own := dict(each.limits).get(name, 0)) > limit:
                        return _too_much(name, f"{described(each)} is limited to", own, limit)
    return None


def described(part: Part) -> str:
    return "the pod" if part.role == "pod" else f"container {part.name}"


def _is_whole(name: str) -> bool:
    """Whether it is a resource that cannot be overcommitted."""
    return name.startswith("hugepages-") or ("/" in name and "kubernetes.io/" not in name)


def _too_much(name: str, who: str, value: int, most: int) -> Reason:
    shown, allowed = format_thousandths(name, value), format_thousandths(name, most)
    message = f"{who} {shown} of {name}, above the {allowed} allowed, so the pod is invalid"
    return Reason.refusal("invalid", name, message)
