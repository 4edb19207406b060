"""Selectors of pods in a form that can be hashed, with matchLabelKeys worked in."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from restow.model.affinity import PodAffinityTerm
from restow.model.selectors import LabelSelector, Requirement

Selector: TypeAlias = tuple[Requirement, ...]


class Term(NamedTuple):
    """Some pods, and the node label that says which nodes are near them."""

    topology_key: str
    selector: Selector | None
    """None selects no pod."""
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None


def selects(selector: Selector | None, labels: Mapping[str, str]) -> bool:
    return selector is not None and all(each.matches(labels) for each in selector)


def selector_of(
    selector: LabelSelector | None,
    labels: Mapping[str, str],
    same: Iterable[str] = (),
    different: Iterable[str] = (),
) -> Selector | None:
    """The selector, narrowed to pods that share or do not share some of these labels."""
    if selector is None:
        return None
    found = {*selector.requirements}
    for keys, operator in ((same, "In"), (different, "NotIn")):
        found.update(Requirement(key, operator, (labels[key],)) for key in keys if key in labels)
    return tuple(sorted(found, key=lambda each: (each.key, each.operator, each.values)))


def terms_of(
    terms: Iterable[PodAffinityTerm], namespace: str, labels: Mapping[str, str]
) -> tuple[Term, ...]:
    """Give no labels for a pod that exists: the API server has merged them into its terms."""
    return tuple(
        [
            Term(
                term.topology_key,
                selector_of(
                    term.label_selector, labels, term.match_label_keys, term.mismatch_label_keys
                ),
                term.namespaces or (() if term.namespace_selector else (namespace,)),
                selector_of(term.namespace_selector, {}),
            )
            for term in terms
        ]
    )
