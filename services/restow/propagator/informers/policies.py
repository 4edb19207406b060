"""Cache propagation or override policies, indexed by the resources that they may select."""

from collections.abc import Callable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from restow.kube.api import Api
from restow.kube.cache import Cache
from restow.kube.resources import Resource
from restow.kube.wire import JsonWire
from restow.model.meta import Key
from restow.model.policy import AnyPolicy, OverridePolicy, Policy
from restow.model.selectors import LabelSelector
from restow.policy.reading import read_policy
from restow.propagator.informers.resources import Kinds
from restow.propagator.objects import Groups, Kind, Ref

A = TypeVar("A", bound=AnyPolicy)
P = TypeVar("P", Policy, OverridePolicy)

_ANY_KIND = Kind("", "")
_MAX_MEMBERS = 16
_MAX_SCANS = 32


class _IndexKey(NamedTuple):
    """An empty field matches anything."""

    kind: Kind
    namespace: str
    name: str
    member: str


_Strings = tuple[str, ...]


def policy_cache(api: Api, resource: Resource, view: type[A]) -> Cache[A]:
    return Cache(api, resource, JsonWire(lambda raw: read_policy(raw, view)))


class Policies(Generic[P]):
    def __init__(self, api: Api, namespaced: Resource, wide: Resource, view: type[P]) -> None:
        self.caches: list[Cache[P]] = [policy_cache(api, each, view) for each in (wide, namespaced)]
        self._index: dict[_IndexKey, dict[_Strings, Groups[_Strings, Key]]] = {}
        """Under each key: by the label keys that a selector requires, then by their values."""
        self.subscribe(self._changed)

    def __iter__(self) -> Iterator[P]:
        for cache in self.caches:
            yield from cache

    def get(self, key: Key) -> P | None:
        return self.caches[bool(key.namespace)].get(key)

    def subscribe(self, handler: Callable[[P | None, P | None], object]) -> None:
        for cache in self.caches:
            cache.subscribe(handler)

    def candidates(self, ref: Ref, labels: Mapping[str, str], member: str = "") -> list[P]:
        """The policies that may select the resource. Other policies add nothing to the cost."""
        if not self._index:
            return []
        keys = {
            key
            for kind, name in ((ref.kind, ref.key.name), (ref.kind, ""), (_ANY_KIND, ""))
            for namespace in {ref.key.namespace, ""}
            for target in {member, ""}
            for names, by in self._index.get(_IndexKey(kind, namespace, name, target), {}).items()
            for key in by.get(tuple([labels.get(each, "") for each in names]), ())
        }
        return [policy for key in keys if (policy := self.get(key))]

    def _changed(self, old: P | None, new: P | None) -> None:
        for policy, is_in in ((old, False), (new, True)):
            for index_key, names, values in _index_entries(policy) if policy else ():
                assert policy is not None
                by_names = self._index.setdefault(index_key, {})
                by_names.setdefault(names, Groups()).put(values, policy.key, is_in)
                if not by_names[names]:
                    del by_names[names]
                if not by_names:
                    del self._index[index_key]


def candidates_for(policy: Policy | OverridePolicy, resources: Kinds) -> Iterator[Ref]:
    """The cached resources that the policy may select."""
    own_namespace, selectors = policy.metadata.namespace, policy.spec.resource_selectors
    scanning = [each for each in selectors if not (each.name and (own_namespace or each.namespace))]
    # With many selectors, one scan of each kind costs less than a scan for each selector.
    is_many = len(scanning) > _MAX_SCANS
    scanned = {Kind.of(each.api_version, each.kind) for each in scanning if is_many}
    for kind in scanned:
        yield from resources.find(kind, own_namespace)
    for selector in selectors:
        if (kind := Kind.of(selector.api_version, selector.kind)) not in scanned:
            namespace = own_namespace or selector.namespace
            yield from resources.find(kind, namespace, selector.name, selector.label_selector)
    if not policy.spec.resource_selectors:
        for kind in resources.caches:
            yield from resources.find(kind, own_namespace)


def _index_entries(
    policy: Policy | OverridePolicy,
) -> Iterator[tuple[_IndexKey, _Strings, _Strings]]:
    own_namespace = policy.metadata.namespace
    for member in _members(policy):
        if not policy.spec.resource_selectors:
            yield _IndexKey(_ANY_KIND, own_namespace, "", member), (), ()
        for each in policy.spec.resource_selectors:
            kind = Kind.of(each.api_version, each.kind)
            index_key = _IndexKey(kind, own_namespace or each.namespace, each.name, member)
            for labels in _label_sets(None if each.name else each.label_selector):
                yield index_key, tuple(labels), tuple(labels.values())


def _members(policy: Policy | OverridePolicy) -> set[str]:
    if isinstance(policy, Policy) or policy.fault:
        return {""}
    rules = policy.spec.override_rules or (policy.spec,)
    names = {name for rule in rules for name in rule.target_cluster.cluster_names or ("",)}
    # An entry for every member and every selector would grow with the square of its size.
    return {""} if "" in names or len(names) > _MAX_MEMBERS else names


def _label_sets(selector: LabelSelector | None) -> list[dict[str, str]]:
    """Sets of labels such that every object that the selector matches has one of them."""
    listed = [each for each in selector.requirements if each.operator == "In"] if selector else []
    fixed = {each.key: each.values[0] for each in listed if len(each.values) == 1}
    choice = next((each for each in listed if len(each.values) > 1), None)
    return [fixed | {choice.key: value} for value in choice.values] if choice else [fixed]
