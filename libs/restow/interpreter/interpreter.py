"""The one interpreter that every service asks what an object means."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Self, TypeVar

from restow.interpreter import results
from restow.interpreter.conditions import one_per_type
from restow.interpreter.customizations import Customization, Script
from restow.interpreter.fields import copied, find, mapping, pick, read
from restow.interpreter.lua.runner import Runner
from restow.interpreter.operations import (
    Component,
    Dependency,
    InterpretError,
    Operation,
    Replicas,
    Target,
    Tier,
)
from restow.interpreter.tiers import Answerer, Tiers
from restow.model.binding import RETAIN_REPLICAS
from restow.model.errors import InputError
from restow.model.view import Tree

T = TypeVar("T")


class Interpreter:
    """Use it as `async with Interpreter() as interpreter`.

    Objects are whole trees with `apiVersion` and `kind`, and no call changes its arguments.
    A failure is an InterpretError that concerns that object alone.
    """

    def __init__(self, customizations: Iterable[Customization] = ()) -> None:
        self.tiers = Tiers()
        self.runner = Runner()
        for customization in customizations:
            self.tiers.change_customization(None, customization)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.runner.close()

    def on_change(self, listener: Callable[[Target], object]) -> None:
        """Call `listener` with each kind whose objects must be interpreted again."""
        self.tiers.listeners.append(listener)

    def tier(self, target: Target, operation: Operation) -> Tier | None:
        """Who answers. None if nobody does."""
        return self.tiers.answerer(target, operation).tier

    async def replicas(self, tree: Tree) -> Replicas | None:
        """None if the kind has no replicas, or a webhook serves it: then use the binding's."""
        with self._answerer(tree, Operation.REPLICAS) as by:
            if by.scripts:
                return await self._run(by.scripts[0], partial(results.replicas, tree=tree), tree)
            return by.built_in.replicas(tree) if by.built_in.replicas else None

    async def components(self, tree: Tree) -> list[Component]:
        """Empty unless the kind has several pod templates."""
        with self._answerer(tree, Operation.COMPONENTS) as by:
            return await self._run(by.scripts[0], results.components, tree) if by.scripts else []

    async def revise(self, tree: Tree, count: int) -> Tree:
        with self._answerer(tree, Operation.REVISE) as by:
            if by.scripts:
                return await self._run(by.scripts[0], results.whole_object, tree, count)
            if not by.built_in.revise:
                raise InputError("nothing says how to change its replicas: add a customization")
            by.built_in.revise(tree := copied(tree), count)
            return tree

    async def retain(self, desired: Tree, observed: Tree) -> Tree:
        """`desired`, with the fields of the member's copy that the member owns."""
        with self._answerer(desired, Operation.RETAIN) as by:
            owned = mapping(desired, "metadata.labels").get(RETAIN_REPLICAS) == "true"
            if by.scripts:
                desired = await self._run(by.scripts[0], results.whole_object, desired, observed)
            else:
                desired = copied(desired)
                if by.built_in.retain:
                    by.built_in.retain(desired, copied(observed))
        if not (owned and self.tier(Target.of(desired), Operation.REVISE)):
            return desired
        replicas = await self.replicas(observed)
        return await self.revise(desired, replicas.count) if replicas else desired

    async def reflect_status(self, tree: Tree) -> Tree | None:
        """What the hub keeps of a member's copy: all of its status, unless the kind says."""
        with self._answerer(tree, Operation.REFLECT) as by:
            if by.scripts:
                return await self._run(by.scripts[0], results.table, tree)
            return copied(by.built_in.reflect(tree) if by.built_in.reflect else tree.get("status"))

    async def aggregate_status(self, tree: Tree, items: Sequence[Tree]) -> Tree:
        """The hub's object with the status that a binding's `aggregatedStatus` adds up to."""
        result = pick(await self.aggregate(tree, items or None), "status")
        with self._answerer(tree, Operation.AGGREGATE) as by:
            if result and by.tier is Tier.CATALOG:
                result["status"] = one_per_type(result["status"])
        return tree | result

    async def aggregate(self, tree: Tree, items: Sequence[Tree] | None) -> Tree:
        """The bare operation. A script may leave out or change more than the status."""
        with self._answerer(tree, Operation.AGGREGATE) as by:
            if by.scripts:
                return await self._run(by.scripts[0], results.whole_object, tree, items)
            tree, items = copied(tree), copied(items or [])
            if by.built_in.aggregate:
                statuses = [(read(item, "clusterName", ""), find(item, "status")) for item in items]
                tree["status"] = by.built_in.aggregate(tree, statuses)
            return tree

    async def healthy(self, tree: Tree) -> bool | None:
        """None if the kind has no notion of health."""
        with self._answerer(tree, Operation.HEALTH) as by:
            if by.scripts:
                return await self._run(by.scripts[0], results.boolean, tree)
            return by.built_in.health(tree) if by.built_in.health else None

    async def dependencies(self, tree: Tree) -> list[Dependency]:
        with self._answerer(tree, Operation.DEPENDENCIES) as by:
            found = by.built_in.dependencies(tree) if by.built_in.dependencies else []
            for script in by.scripts:
                found += await self._run(script, results.dependencies, tree)
            return [each for _, each in sorted({repr(each): each for each in found}.items())]

    async def _run(self, script: Script, typed: Callable[[list[Any]], T], *arguments: Any) -> T:
        try:
            return typed(await self.runner.call(script, arguments))
        except InputError as error:
            where = f"customization {script.customization}: {script.operation}"
            raise InterpretError(f"{where}: {error}") from None

    @contextmanager
    def _answerer(self, tree: Tree, operation: Operation) -> Iterator[Answerer]:
        target = Target.of(tree)
        try:
            yield self.tiers.answerer(target, operation)
        except InputError as error:
            raise InterpretError(f"{operation} of {target.kind}: {error}") from None
