"""LimitRanger: fills in default requests and limits, and refuses those that are out of range."""

from collections.abc import Iterator, Sequence

from restow.capacity.admission.validation import described
from restow.capacity.pods.resources import Amounts, Part, frozen, pairs, raise_to, total
from restow.capacity.request import Inexactness, Reason
from restow.capacity.store.objects import ObjectTable
from restow.model.admission import LimitItem, LimitRange
from restow.model.quantity import format_thousandths, parse
from restow.model.storage import Claim


def with_defaults(
    objects: ObjectTable, namespace: str, parts: list[Part], inexact: list[Inexactness]
) -> list[Part]:
    ranges = [_defaults(each) for each in objects.ordered(LimitRange, namespace)]
    requests: Amounts = {}
    limits: Amounts = {}
    for own_requests, own_limits in ranges:
        raise_to(requests, own_requests.items())
        raise_to(limits, own_limits.items())
    result = _filled(parts, requests, limits)
    if len(ranges) > 1 and any(
        _filled(_filled(parts, *each), requests, limits) != result for each in ranges
    ):
        message = "several LimitRanges give different defaults; the largest were taken"
        inexact.append(Inexactness("limit-ranges", message))
    return result


def refusal(objects: ObjectTable, namespace: str, parts: Sequence[Part]) -> Reason | None:
    for limit_range in objects.ordered(LimitRange, namespace):
        for item in limit_range.spec.limits:
            for who, requests, limits in _subjects(item, parts):
                for breach in _breaches(item, requests, limits):
                    return _refused(limit_range, who, breach)
    return None


def claim_refusals(objects: ObjectTable, namespace: str, claim: Claim) -> Iterator[Reason]:
    size = dict(pairs(claim.spec.resources.requests))
    for limit_range in objects.ordered(LimitRange, namespace):
        for item in limit_range.spec.limits:
            if item.type == "PersistentVolumeClaim":
                for breach in _breaches(LimitItem(min=item.min, max=item.max), size, size):
                    yield _refused(limit_range, "each claim", breach)


def _refused(limit_range: LimitRange, who: str, breach: str) -> Reason:
    name = limit_range.metadata.name
    return Reason.refusal("limit-range", name, f"LimitRange {name} wants {who} to have {breach}")


def _breaches(item: LimitItem, requests: Amounts, limits: Amounts) -> Iterator[str]:
    for name, least in pairs(item.min):
        if min(requests.get(name, -1), limits.get(name, least)) < least:
            yield f"a request of at least {format_thousandths(name, least)} of {name}"
    for name, most in pairs(item.max):
        if max(limits.get(name, most + 1), requests.get(name, 0)) > most:
            yield f"a limit of at most {format_thousandths(name, most)} of {name}"
    for name, ratio in item.max_limit_request_ratio.items():
        request, limit = requests.get(name, 0), limits.get(name, 0)
        if not (request and limit) or limit > request * parse(ratio):
            yield f"a limit of {name} at most {ratio} times its request"


def _subjects(item: LimitItem, parts: Sequence[Part]) -> Iterator[tuple[str, Amounts, Amounts]]:
    if item.type == "Pod":
        yield "the pod", total(parts, "requests"), total(parts, "limits")
    elif item.type == "Container":
        for part in parts:
            if part.role != "pod":
                yield described(part), dict(part.requests), dict(part.limits)


def _defaults(limit_range: LimitRange) -> tuple[Amounts, Amounts]:
    """The API server derives the defaults that a LimitRange leaves out from its bounds."""
    requests: Amounts = {}
    limits: Amounts = {}
    for item in limit_range.spec.limits:
        if item.type == "Container":
            limits.update(pairs(item.max | item.default))
            requests.update(pairs(item.min | item.max | item.default | item.default_request))
    return requests, limits


def _filled(parts: list[Part], requests: Amounts, limits: Amounts) -> list[Part]:
    def fill(part: Part) -> Part:
        own_requests, own_limits = requests | dict(part.requests), limits | dict(part.limits)
        return Part(part.name, part.role, frozen(own_requests), frozen(own_limits))

    return [part if part.role == "pod" else fill(part) for part in parts]
