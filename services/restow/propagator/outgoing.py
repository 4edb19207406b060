"""Choose which fields of a rendered copy are sent: what users wrote, and what Restow set."""

from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from restow.interpreter.builtin.defaults import DEFAULTS
from restow.interpreter.operations import InterpretError, Operation, Target
from restow.interpreter.schemas import Schema
from restow.model.errors import InputError
from restow.model.view import Tree
from restow.policy.overrides import rules_for
from restow.policy.pointers import look_up
from restow.propagator.authorship import unwritten, without
from restow.propagator.case import Case
from restow.propagator.fieldsets import FieldSet
from restow.propagator.hub import Hub
from restow.propagator.rendering import override_policies

_NO_DEFAULTS = Schema()


class Unsent(NamedTuple):
    """The hub's own fields of one resource."""

    fields: FieldSet
    resource: Tree
    """It lacks what a share or an override sets, which is sent even if the hub has that value."""

    def taken_from(self, tree: Tree) -> Tree:
        result: Tree = without(tree, self.resource, self.fields)
        return result


async def unsent(hub: Hub, case: Case) -> Unsent:
    interpreter, source = hub.interpreter, case.source
    resource = source.tree(managed_fields=True)
    target = Target.of(resource)
    if source.unwritten is None:
        custom = interpreter.tiers.custom_kinds.get(target)
        found = unwritten(resource, custom.schema if custom else DEFAULTS.get(target, _NO_DEFAULTS))
        source.unwritten = _shared(msgspec.json.encode(found))
    if not (fields := source.unwritten):
        return Unsent(fields, resource)
    resource["metadata"].pop("managedFields", None)
    binding = case.bound.view if case.bound else None
    if binding and binding.has_replicas and interpreter.tier(target, Operation.REVISE):
        # Revising to any other count shows which fields a share sets. A script may refuse it.
        with suppress(InterpretError):
            _forget_changed(resource, await interpreter.revise(resource, binding.spec.replicas + 1))
    for rule in rules_for(override_policies(hub, case), case.cluster):
        for patch in rule.overriders.plaintext:
            _forget(resource, patch.path)
    return Unsent(fields, resource)


@lru_cache(maxsize=1024)
def _shared(encoded: bytes) -> FieldSet:
    """Most resources of a kind leave out the same fields, so one set in memory serves them."""
    fields: FieldSet = msgspec.json.decode(encoded)
    return fields


def _forget_changed(value: Any, revised: Any) -> None:
    if isinstance(value, list) and isinstance(revised, list):
        for pair in zip(value, revised, strict=False):
            _forget_changed(*pair)
    elif isinstance(value, dict) and isinstance(revised, dict):
        for name in [name for name, child in value.items() if child != revised.get(name)]:
            if isinstance(value[name], dict | list):
                _forget_changed(value[name], revised.get(name))
            else:
                del value[name]


def _forget(resource: Tree, pointer: str) -> None:
    path, _, name = pointer.rpartition("/")
    with suppress(InputError):
        if isinstance(parent := look_up(resource, path), dict):
            parent.pop(name.replace("~1", "/").replace("~0", "~"), None)
