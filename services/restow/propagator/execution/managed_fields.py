"""Read managedFields to tell who owns which field of a copy, and whether the copy has drifted.

A `FieldSet` is a tree of steps, as in fieldsV1: `f:NAME` enters a map, `k:{KEY}` enters the list
item with this key, `v:VALUE` is a member of a set, and `.` is the parent itself. A step with
nothing below it stands for the whole value.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeAlias

import msgspec

from restow.kube.api import FIELD_MANAGER
from restow.model.view import Tree
from restow.propagator.informers.record import RECORD, Record
from restow.propagator.objects import body

_METADATA = "f:metadata"
_NOT_BODY = (_METADATA, "f:status")
_EMPTY_BUNDLES = ("", "Cg==")  # the second is a line break, which scaffolded charts have
_DATA = ("f:data", "f:binaryData")
FieldSet: TypeAlias = dict[str, "FieldSet"]

ITSELF = "."


class Managers:
    """The field managers of one object. `previous` is its record, if it is already our copy."""

    def __init__(
        self, observed: Tree, sent: Tree, previous: Record | None, *, was_replaced: bool = False
    ) -> None:
        self._observed = observed
        self._entries: list[Tree] = observed["metadata"].get("managedFields", [])
        self._applied = next((it for it in self._entries if _is_ours(it, "Apply")), None)
        self._predecessors = list(self._find_predecessors(sent, was_replaced))
        self._inherited = union(
            _body(_fields(it)) if _is_ours(it, "Update") else _deployed(it, sent)
            for it in self._predecessors
        )
        if self._predecessors and previous:
            self._inherited[_METADATA] = _recorded(previous)
        self.ours = union((_fields(self._applied or {}), self._inherited))
        self.all_managed = union(map(_fields, self._entries))
        self.is_shared = any(
            entry is not self._applied and entry.get("subresource") != "status"
            for entry in self._entries
        )
        """Whether anything but our applies has written more than its status."""
        self.is_exact = self._applied is not None and not self._predecessors
        """Whether `ours` is exactly what we last sent, less what others have changed since."""

    def has_drifted(self, sent: Tree) -> bool:
        """Whether somebody has changed or removed a field that we send, and so taken it from us.

        A value that the member's admission rewrote is no drift: it would only be rewritten again.
        """
        return self._differs(sent, self._observed, self.ours, self.all_managed or None)

    def _differs(
        self, wanted: Any, there: Any, ours: FieldSet | None, all_managed: FieldSet | None
    ) -> bool:
        if wanted == there or wanted is None or (wanted == [] and not there):
            return False
        if all_managed and has_parts(all_managed) and isinstance(wanted, dict | list):
            found = dict(children(there, all_managed))
            return any(
                self._differs(child, found.get(step), (ours or {}).get(step), all_managed.get(step))
                for step, child in dict(children(wanted, all_managed)).items()
            )
        if self.is_exact:
            return ours is None
        return (ours is None and all_managed is not None) or not contains(there, wanted)

    def without_member_fields(self, retained: Tree, written: Tree) -> Tree:
        """Remove from `retained` the fields that the member keeps without our sending them.

        These are the values that the interpreter retained, and placeholders that the member filled.
        """
        if retained is written and not self.is_shared:
            return retained
        result: Tree = _less_members(retained, written, self._observed, self.ours, self.all_managed)
        return result

    def as_if_applied(self, sent: Tree, existing: Tree) -> Any:
        """Emulate an apply: the fields of `sent`, and those of `existing` that are not ours."""
        return _merged(sent, existing, self.ours, self.all_managed)

    def after_takeover(self, sent: Tree, whole: Tree) -> list[Tree] | None:
        """The managedFields that the object needs before `sent` is applied, or None if it has them.

        Apply removes a field only if no other manager has it, so we first take over what others
        wrote in our place. `whole` is `sent` with the hub's defaults and allocations.
        """
        if not self.is_shared:
            return None
        kept = _less_unsent(self._inherited, sent, whole, self._observed)
        ours = union((_fields(self._applied or {}), kept))
        dropped = _dropped(ours, sent)
        others, is_needed = [], bool(self._predecessors)
        for entry in (it for it in self._entries if it is not self._applied):
            fields = _fields(entry)
            if entry in self._predecessors:
                fields = {step: below for step, below in fields.items() if step in _NOT_BODY}
            rest = difference(fields, dropped)
            is_needed |= rest != fields
            if rest:
                others.append(entry | {"fieldsV1": rest})
        applied = {
            "manager": FIELD_MANAGER,
            "operation": "Apply",
            "apiVersion": (self._applied or sent)["apiVersion"],
            "fieldsType": "FieldsV1",
            "fieldsV1": ours,
        }
        return [applied, *others] if is_needed else None

    def _find_predecessors(self, sent: Tree, was_replaced: bool) -> Iterator[Tree]:
        """Our own whole-object writes, and whoever deployed an object that we took over."""
        updates = [
            entry
            for entry in self._entries
            if _is_ours(entry, "Update") and (was_replaced or _has_record(_fields(entry)))
        ]
        if self._applied:
            yield from (entry for entry in updates if _body(_fields(entry)))
            return
        yield from updates
        # What a manager wrote before we replaced the whole object is there because the hub has it.
        replaced = max((it.get("time", "") for it in updates if _body(_fields(it))), default=None)
        for entry in self._entries:
            is_earlier = replaced is None or entry.get("time", "") <= replaced
            is_candidate = is_earlier and entry not in updates and not entry.get("subresource")
            if is_candidate and _overlaps(_deployed(entry, sent), body(sent)):
                yield entry


def _less_members(
    value: Any, own: Any, there: Any, ours: FieldSet, all_managed: FieldSet, at: str = ""
) -> Any:
    if not (has_parts(all_managed) and (parts := children(value, all_managed))):
        return value
    in_own, found = dict(children(own, all_managed)), dict(children(there, all_managed))
    kept = []
    for step, child in parts:
        if step not in ours and step in found:
            is_copied = step not in in_own and child == found[step]
            if is_copied or (found[step] and is_placeholder(at, step, child)):
                continue
        if isinstance(child, dict | list) and step in in_own:
            below = ours.get(step, {}), all_managed.get(step, {})
            kept.append((step, _less_members(child, in_own[step], found.get(step), *below, step)))
        else:
            kept.append((step, child))
    return rebuilt(value, kept)


def _merged(sent: Any, observed: Any, ours: FieldSet, all_managed: FieldSet) -> Any:
    parts = children(sent, all_managed)
    is_same_shape = type(sent) is type(observed) and isinstance(sent, dict | list)
    if not (is_same_shape and has_parts(all_managed)):
        return sent
    found, sending = dict(children(observed, all_managed)), dict(parts)
    result = [
        (step, _merged(child, found.get(step), ours.get(step, {}), all_managed.get(step, {})))
        for step, child in parts
    ]
    theirs = [it for it in found.items() if it[0] not in sending and it[0] not in ours]
    return rebuilt(sent, result + theirs)


def contains(whole: Any, part: Any) -> bool:
    """Whether `whole` has `part`, given that an API server adds defaults and drops empty values."""
    if whole is None:
        return not part
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(contains(whole.get(key), value) for key, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return part is None or bool(whole == part)


def is_placeholder(parent: str, step: str, value: object) -> bool:
    """An empty value that the member is expected to fill."""
    return value in _EMPTY_BUNDLES if step == "f:caBundle" else parent in _DATA and value == ""


def union(sets: Iterable[FieldSet]) -> FieldSet:
    """The result may share parts with its arguments."""
    result: FieldSet = {}
    for fields in sets:
        for step, below in fields.items():
            result[step] = union((result[step], below)) if step in result else below
    return result


def difference(fields: FieldSet, taken: FieldSet) -> FieldSet:
    """A list item that is taken whole goes with all its fields. An empty map takes nothing."""
    result: FieldSet = {}
    for step, below in fields.items():
        if step not in taken:
            result[step] = below
        elif (taken[step] or step.startswith("f:")) and has_parts(
            rest := difference(below, taken[step])
        ):
            result[step] = rest
    return result


def has_parts(fields: FieldSet | None) -> bool:
    """False for a value that is owned whole, as an atomic list or map is."""
    return fields is not None and len(fields) > (ITSELF in fields)


def children(value: Any, fields: FieldSet) -> list[tuple[str, Any]]:
    """The parts of a value with their steps. `fields` shows how the items of a list are named."""
    if isinstance(value, dict):
        return [(f"f:{name}", child) for name, child in value.items()]
    steps = [step for step in fields if step != ITSELF] if isinstance(value, list) else ()
    if not steps:
        return []
    if steps[0].startswith("v:"):
        known = {_encoded(key_of(step)): step for step in steps}
        return [(known.get(text := _encoded(item), f"v:{text}"), item) for item in value]
    if not all(step.startswith("k:") for step in steps):
        return []
    keys = {_encoded(key_of(step)): step for step in steps}
    names = {name for step in steps for name in key_of(step)}
    return [(_step_to(item, names, keys), item) for item in value]


def rebuilt(value: Any, parts: Iterable[tuple[str, Any]]) -> Any:
    """A map or a list like `value`, from some of its `children`."""
    if isinstance(value, dict):
        return {step[2:]: child for step, child in parts}
    return [child for _, child in parts]


@lru_cache(maxsize=8192)
def key_of(step: str) -> Any:
    return msgspec.json.decode(step[2:])


def _deployed(entry: Tree, sent: Tree) -> FieldSet:
    """Another manager's fields, except for the hub's placeholders that it filled in."""

    def placeholders(fields: FieldSet, value: Any, parent: str) -> FieldSet:
        found: FieldSet = {}
        for step, child in children(value, fields):
            if is_placeholder(parent, step, child):
                found[step] = {}
            elif inner := placeholders(fields.get(step, {}), child, step):
                found[step] = inner
        return found

    fields = _body(_fields(entry))
    return difference(fields, placeholders(fields, sent, ""))


def _fields(entry: Tree) -> FieldSet:
    fields: FieldSet = entry.get("fieldsV1", {})
    return fields


def _is_ours(entry: Tree, operation: str) -> bool:
    is_named = (entry.get("manager"), entry.get("operation")) == (FIELD_MANAGER, operation)
    return is_named and not entry.get("subresource")


def _has_record(fields: FieldSet) -> bool:
    return f"f:{RECORD}" in fields.get(_METADATA, {}).get("f:annotations", {})


def _body(fields: FieldSet) -> FieldSet:
    return {step: below for step, below in fields.items() if step not in _NOT_BODY}


def _recorded(record: Record) -> FieldSet:
    parts = {"f:labels": record.labels, "f:annotations": (*record.annotations, RECORD)}
    return {part: {f"f:{name}": {} for name in names} for part, names in parts.items() if names}


def _overlaps(fields: FieldSet, value: Any, key: Any = ()) -> bool:
    """Whether `value` sets one of the fields. The key of a list's item only names the item."""
    for step, child in children(value, fields):
        if step in fields and step[2:] not in key:
            if not has_parts(fields[step]):
                return True
            if _overlaps(fields[step], child, key_of(step) if step.startswith("k:") else ()):
                return True
    return False


def _less_unsent(fields: FieldSet, sent: Any, whole: Any, observed: Any) -> FieldSet:
    """Give up the fields that the hub defaulted or allocated, so that the member keeps them."""
    sending, on_hub, there = (dict(children(it, fields)) for it in (sent, whole, observed))
    kept: FieldSet = {}
    for step, below in fields.items():
        if step in sending and has_parts(below):
            if rest := _less_unsent(below, sending[step], on_hub.get(step), there.get(step)):
                kept[step] = rest
        elif step in sending or step not in on_hub or on_hub[step] not in ({}, there.get(step)):
            kept[step] = below
    return kept


def _dropped(fields: FieldSet, sent: Any) -> FieldSet:
    """The fields that `sent` omits. A list item goes whole, but a map keeps others' fields."""
    sending, found = dict(children(sent, fields)), {}
    for step, below in fields.items():
        if step == ITSELF:
            continue
        if has_parts(below) and (step in sending or step.startswith("f:")):
            if inner := _dropped(below, sending.get(step)):
                found[step] = inner
        elif step not in sending:
            found[step] = {}
    return found


def _step_to(item: Any, names: set[str], keys: dict[str, str]) -> str:
    key: Tree = {name: item[name] for name in names if isinstance(item, dict) and name in item}
    if step := keys.get(text := _encoded(key)):
        return step
    if key and len(key) < len(names):  # a port may leave its protocol to the default
        for step in keys.values():
            if key.items() <= key_of(step).items():
                return step
    return f"k:{text}"


def _encoded(value: object) -> str:
    return msgspec.json.encode(value, order="sorted").decode()
