"""What a pod says of where it may run, in a form to compare a pod with its template."""

from collections.abc import Hashable
from functools import lru_cache

from msgspec import Struct

from restow.capacity.question import Owner
from restow.model.affinity import ANYWHERE, NodeSelector
from restow.model.pod import PodSpec
from restow.model.taints import Toleration

TOLERATED_BY_DEFAULT = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_DEFAULTS = {Toleration(key, "Exists", "", "NoExecute") for key in TOLERATED_BY_DEFAULT}


class Siting(Struct, frozen=True, gc=False, cache_hash=True):
    selector: frozenset[tuple[str, str]]
    affinity: NodeSelector | None
    tolerations: frozenset[Toleration]
    """Without those that the API server adds."""
    outline: tuple[Hashable, ...]
    """The scheduler, and the rules about other pods. Their selectors differ from pod to pod."""

    def includes(self, other: "Siting") -> bool:
        """Whether adding to the other's selector, node affinity and tolerations can give these."""
        if not (self.selector >= other.selector and self.tolerations >= other.tolerations):
            return False
        if other.affinity is None or self.affinity is None:
            return other.affinity is None
        ours = _requirements(self.affinity)
        return all(any(term <= each for each in ours) for term in _requirements(other.affinity))


def siting_of(spec: PodSpec, owner: Owner | None) -> Siting:
    affinity, required = spec.affinity, spec.affinity.node_affinity.required
    outline: list[Hashable] = []
    if spec.scheduler_name not in ("", "default-scheduler"):
        outline.append(spec.scheduler_name)
    if affinity is not ANYWHERE:
        outline += [("near", each.topology_key) for each in affinity.pod_affinity.required]
        outline += [("away", each.topology_key) for each in affinity.pod_anti_affinity.required]
    for each in spec.topology_spread_constraints:
        if each.when_unsatisfiable == "DoNotSchedule":
            outline.append((each.topology_key, each.max_skew, each.min_domains))
    if required and owner and owner.kind == "DaemonSet":
        # Its controller puts the name of one node in place of the template's terms.
        terms, required = required.node_selector_terms, None
        outline += [term.match_expressions for term in terms if term.match_fields]
    selector = tuple(spec.node_selector.items())
    return _siting(selector, required, spec.tolerations, tuple(filter(None, outline)))


@lru_cache(maxsize=4096)
def _siting(
    selector: tuple[tuple[str, str], ...],
    affinity: NodeSelector | None,
    tolerations: tuple[Toleration, ...],
    outline: tuple[Hashable, ...],
) -> Siting:
    """Cached so that records share it."""
    found = {Toleration(t.key, t.operator or "Equal", t.value, t.effect) for t in tolerations}
    return Siting(frozenset(selector), affinity, frozenset(found - _DEFAULTS), outline)


def _requirements(affinity: NodeSelector) -> list[set[Hashable]]:
    return [{*each.match_expressions, *each.match_fields} for each in affinity.node_selector_terms]
