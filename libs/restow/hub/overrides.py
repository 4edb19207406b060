"""Applies override policies without letting one slow resource block the event loop.

Quick work is done on the loop. Slow work goes to one thread, which the namespaces use in turns.
"""

import asyncio
import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from restow.model.cluster import Cluster
from restow.model.errors import InputError
from restow.model.policy import OverridePolicy
from restow.model.view import Tree, decode
from restow.policy.overrides.apply import MatchedRule, apply_rules, rules_for
from restow.policy.overrides.budget import SlowError, WorkLimit

_STEPS_ON_THE_LOOP = 2_000
"""This many steps take a few milliseconds."""
_LARGE = 2**15
_REMEMBERED_BYTES = 2**26
_REMEMBERED_RESULTS = 256
_WAITING_PER_NAMESPACE = 2

_Key = tuple[bytes, tuple[int, ...]]


class _Result(NamedTuple):
    resource: bytes
    error: str
    rules: Sequence[MatchedRule]
    """Kept alive so that their ids, which are part of the cache key, are not reused."""


class _NamespaceQueue:
    """The callers of one namespace. Only one at a time gets to wait for the thread."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.waiting: list[tuple[str, str]] = []
        """The kind and name of the resource of each caller."""


_thread = ThreadPoolExecutor(1, "overrides")
_queues: WeakValueDictionary[str, _NamespaceQueue] = WeakValueDictionary()
_results: OrderedDict[_Key, _Result] = OrderedDict()


async def overridden(
    tree: Tree, policies: Sequence[OverridePolicy], cluster: Cluster, *, patient: bool = True
) -> Tree:
    """The resource with its overrides for this cluster. Slow results are cached.

    A caller that is not `patient` gets a StaleError while other resources of the namespace wait
    for that thread, so that one tenant cannot occupy every worker of a queue.
    """
    if not (rules := rules_for(policies, cluster)):
        return tree
    resource = msgspec.json.encode(tree)
    key = hashlib.sha256(resource).digest(), tuple(id(rule.overriders) for rule in rules)
    budget = WorkLimit(_STEPS_ON_THE_LOOP)
    if not (result := _recalled(key)):
        try:
            result = _applied(resource, rules, budget)
        except SlowError:
            result = await _apply_in_thread(tree, key, resource, rules, patient)
    if len(resource) > _LARGE or budget.done > _STEPS_ON_THE_LOOP // 10:
        await asyncio.sleep(0)  # the caller may go on to a thousand other members
    if result.error:
        raise InputError(result.error)
    return decode(result.resource, dict)


async def _apply_in_thread(
    tree: Tree, key: _Key, resource: bytes, rules: Sequence[MatchedRule], patient: bool
) -> _Result:
    queue = _queues.setdefault(tree["metadata"].get("namespace", ""), _NamespaceQueue())
    name = tree["kind"], tree["metadata"].get("name", "")
    if not patient and len({name, *queue.waiting}) > _WAITING_PER_NAMESPACE:
        from restow.runtime.queue import StaleError  # commands start faster without metrics

        raise StaleError("other resources of its namespace are being overridden")
    queue.waiting.append(name)
    try:
        async with queue.lock:
            if not (result := _recalled(key)):
                work = _thread.submit(_applied, resource, rules, WorkLimit())
                _remember(key, result := await asyncio.wrap_future(work))
            return result
    finally:
        queue.waiting.remove(name)


def _applied(resource: bytes, rules: Sequence[MatchedRule], budget: WorkLimit) -> _Result:
    try:
        return _Result(apply_rules(resource, rules, budget), "", rules)
    except InputError as error:
        return _Result(b"", str(error), rules)


def _recalled(key: _Key) -> _Result | None:
    if key in _results:
        _results.move_to_end(key)
    return _results.get(key)


def _remember(key: _Key, result: _Result) -> None:
    _results[key] = result
    while (
        len(_results) > _REMEMBERED_RESULTS
        or sum(len(each.resource) for each in _results.values()) > _REMEMBERED_BYTES
    ):
        _results.popitem(last=False)
