"""Compare a member's copy with the fields that the hub sends."""

from typing import Any

from restow.model.view import Tree
from restow.propagator.fieldsets import FieldSet, children, has_parts, rebuilt
from restow.propagator.managers import Managers, is_placeholder


def has_drifted(sent: Tree, observed: Tree, managers: Managers) -> bool:
    """Whoever changes or removes a field takes it from us. The member's admission does not.

    So a value that a webhook rewrote is no drift: it would only rewrite it again.
    """

    def differs(wanted: Any, there: Any, ours: FieldSet | None, anyones: FieldSet | None) -> bool:
        if wanted == there or wanted is None or (wanted == [] and not there):
            return False
        if anyones and has_parts(anyones) and isinstance(wanted, dict | list):
            found = dict(children(there, anyones))
            return any(
                differs(child, found.get(step), (ours or {}).get(step), anyones.get(step))
                for step, child in dict(children(wanted, anyones)).items()
            )
        if managers.is_exact:
            return ours is None
        return (ours is None and anyones is not None) or not contains(there, wanted)

    return differs(sent, observed, managers.ours, managers.anyones or None)


def contains(whole: Any, part: Any) -> bool:
    """An API server adds defaults, and leaves out what is empty."""
    if whole is None:
        return not part
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(contains(whole.get(key), value) for key, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return part is None or bool(whole == part)


def less_the_members(retained: Tree, written: Tree, observed: Tree, managers: Managers) -> Tree:
    """`retained`, less the fields that are the member's and stay there without being sent.

    Those are what the interpreter's retention copied from the member into `written`, and
    placeholders that the member has filled.
    """

    def less(value: Any, own: Any, there: Any, ours: FieldSet, anyones: FieldSet, at: str) -> Any:
        if not (has_parts(anyones) and (parts := children(value, anyones))):
            return value
        in_own, found, kept = dict(children(own, anyones)), dict(children(there, anyones)), []
        for step, child in parts:
            if step not in ours and step in found:
                is_copied = step not in in_own and child == found[step]
                if is_copied or (found[step] and is_placeholder(at, step, child)):
                    continue
            if isinstance(child, dict | list) and step in in_own:
                below = ours.get(step, {}), anyones.get(step, {})
                kept.append((step, less(child, in_own[step], found.get(step), *below, step)))
            else:
                kept.append((step, child))
        return rebuilt(value, kept)

    if retained is written and not managers.is_shared:
        return retained
    result: Tree = less(retained, written, observed, managers.ours, managers.anyones, "")
    return result
