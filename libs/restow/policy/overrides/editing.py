"""Record edits to a parsed YAML or JSON document in a draft, leaving the parse tree unchanged."""

from dataclasses import dataclass, field
from typing import Any

from msgspec import UNSET

from restow.manifests.yaml_reader import key_of
from restow.model.errors import InputError
from restow.model.policy import Operator
from restow.model.view import MAX_DEPTH, TOO_DEEP
from restow.policy.overrides.budget import WorkLimit
from restow.policy.overrides.parsing import NodeKind, Parsed, TextNode
from restow.policy.overrides.pointers import check_value, list_index, no_such, steps_of


@dataclass(slots=True)
class DraftEntry:
    key: TextNode | str | None
    """None for an item of a list."""
    value: Any
    """A parsed TextNode, an Edited collection, or a value from a policy."""
    index: int | None = None
    """The entry's position in the original collection. None for a new entry."""
    is_removed: bool = False


@dataclass(slots=True)
class Edited:
    """A map or a list that contains an edit."""

    is_map: bool
    entries: list[DraftEntry]
    origin: TextNode | None = None
    """The collection's original text. None if it came from an alias, a merge or a policy."""
    tag: str = ""
    named: dict[str, list[DraftEntry]] = field(default_factory=dict)
    """A map's entries by key. A key may be there twice, and then the last counts."""
    merges: list[DraftEntry] = field(default_factory=list)
    """The entries with the key `<<`."""


class Draft:
    """A document being edited. Paths resolve as if aliases and merges were expanded, as in Karmada.

    So a change below an anchor does not reach the aliases of that anchor.
    """

    def __init__(self, parsed: Parsed, budget: WorkLimit) -> None:
        self.parsed, self._budget = parsed, budget
        self.root = DraftEntry(None, parsed.root, 0)
        self.changed: set[int] = set()
        """The ids of the nodes that were edited in place."""

    def edit(self, operator: Operator, pointer: str, value: Any = UNSET) -> None:
        check_value(operator, pointer, value)
        if not (steps := steps_of(pointer)):
            self.root.value = None if operator == "remove" else value
            return
        self._budget.spend(len(steps))
        entry, in_place = self.root, True
        for step in steps[:-1]:
            parent = self._opened(entry, in_place, step, pointer)
            entry = self._entry(parent, step, pointer)
            in_place = parent.origin is not None and entry.index is not None
        parent, last = self._opened(entry, in_place, steps[-1], pointer), steps[-1]
        if parent.is_map:
            self._edit_map(parent, operator, last, value, pointer)
        elif operator == "add":
            places = len(parent.entries) + 1
            index = places - 1 if last == "-" else list_index(last, places, pointer)
            parent.entries.insert(index, DraftEntry(None, value))
        elif operator == "remove":
            del parent.entries[list_index(last, len(parent.entries), pointer)]
        else:
            self._entry(parent, last, pointer).value = value

    def _edit_map(
        self, parent: Edited, operator: Operator, name: str, value: Any, pointer: str
    ) -> None:
        if operator == "add" and name not in parent.named:
            self._append(parent, DraftEntry(name, value))
            return
        entry = self._entry(parent, name, pointer)
        if operator != "remove":
            entry.value = value
            return
        if name in self._merged(parent):
            self._write_out_merges(parent)
        entry.is_removed = True
        for spelling in self._names(entry.key):
            parent.named[spelling] = [one for one in parent.named[spelling] if one is not entry]
            if not parent.named[spelling]:
                del parent.named[spelling]

    def _entry(self, parent: Edited, step: str, pointer: str) -> DraftEntry:
        if not parent.is_map:
            return parent.entries[list_index(step, len(parent.entries), pointer)]
        if step not in parent.named and (merged := self._merged(parent).get(step)):
            self._append(parent, DraftEntry(*merged))
        if not (found := [one for one in parent.named.get(step, ()) if not one.is_removed]):
            raise no_such(step, pointer)
        for repeated in found[:-1]:  # some parsers use the first duplicate
            repeated.is_removed = True
        parent.named[step] = found[-1:]
        return found[-1]

    def _opened(self, entry: DraftEntry, in_place: bool, step: str, pointer: str) -> Edited:
        value = entry.value
        if isinstance(value, Edited):
            return value
        node = self.parsed.resolved(value) if isinstance(value, TextNode) else None
        if isinstance(value, dict):
            edited, entries = Edited(True, []), [DraftEntry(*pair) for pair in value.items()]
        elif isinstance(value, list):
            edited, entries = Edited(False, []), [DraftEntry(None, item) for item in value]
        elif node and node.shape is not NodeKind.SCALAR:
            self._budget.spend(len(node.children) // (2 if node.shape is NodeKind.MAP else 1))
            origin = node if in_place and node is value else None
            edited = Edited(node.shape is NodeKind.MAP, [], origin, node.tag)
            entries = entries_of(node)
            if origin:
                self.changed.add(id(origin))
        else:
            raise no_such(step, pointer)
        self._budget.spend(0 if isinstance(value, TextNode) else len(entries))
        for each in entries:
            self._append(edited, each)
        entry.value = edited
        return edited

    def _append(self, parent: Edited, entry: DraftEntry) -> None:
        parent.entries.append(entry)
        if _is_merge(entry.key):
            parent.merges.append(entry)
        else:
            for name in self._names(entry.key):
                parent.named.setdefault(name, []).append(entry)

    def _names(self, key: TextNode | str | None) -> set[str]:
        """The key `on` is found as it is written, and as `true`, which Karmada makes of it."""
        if not isinstance(key, TextNode):
            return set() if key is None else {key}
        if (key := self.parsed.resolved(key)).shape is not NodeKind.SCALAR:
            return set()
        self._budget.spend(0, len(key.value))
        return {key.value} if key.style or key.tag else {key.value, key_of(key.value)}

    def _merged(self, parent: Edited) -> dict[str, tuple[TextNode, TextNode]]:
        found: dict[str, tuple[TextNode, TextNode]] = {}
        for merge in parent.merges:
            self._gather(merge.value, found, 0)
        return found

    def _gather(
        self, base: TextNode, found: dict[str, tuple[TextNode, TextNode]], depth: int
    ) -> None:
        """Collect merged keys. A map's own keys win, then those of its earliest base."""
        base = self.parsed.resolved(base)
        self._budget.spend(1 + len(base.children))
        if depth > MAX_DEPTH:
            raise InputError(TOO_DEEP)
        if base.shape is NodeKind.SCALAR:
            raise InputError("<< merges maps only")
        further = list(base.children) if base.shape is NodeKind.LIST else []
        if base.shape is NodeKind.MAP:
            for key, value in zip(base.children[::2], base.children[1::2], strict=True):
                if _is_merge(key):
                    further.append(value)
                else:
                    for name in self._names(key):
                        found.setdefault(name, (key, value))
        for each in further:
            self._gather(each, found, depth + 1)

    def _write_out_merges(self, parent: Edited) -> None:
        """Expand a map's `<<` merges, since a single key cannot be removed from a merge."""
        for name, merged in self._merged(parent).items():
            if name not in parent.named:
                self._append(parent, DraftEntry(*merged))
        while parent.merges:
            parent.merges.pop().is_removed = True


def entries_of(node: TextNode) -> list[DraftEntry]:
    if node.shape is NodeKind.LIST:
        return [DraftEntry(None, item, index) for index, item in enumerate(node.children)]
    pairs = zip(node.children[::2], node.children[1::2], strict=True)
    return [DraftEntry(key, value, index) for index, (key, value) in enumerate(pairs)]


def _is_merge(key: TextNode | str | None) -> bool:
    return isinstance(key, TextNode) and key.value == "<<" and not key.style
