"""Hand a call's input to Lua table by table, and put together what comes back.

Lua cannot hold nulls, large integers, or whether an empty table is a list, so those are taken
from the input again.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import msgspec

from restow.interpreter.lua.protocol import MAX_MESSAGE_BYTES
from restow.model.errors import InputError

UNREAD = "\x00input"
"""The one key of a table that the script never looked into. Its value is the table's number."""

_UNREAD_NUMBER = re.compile(r'\{"\\u0000input":(\d+)')
_EXACT = 2**53
_EMPTY: tuple[Any, ...] = ({}, [])


class Inputs:
    """The first `objects` arguments keep their empty fields.

    As in Karmada, any other empty table is left out of a result: for one that the script made,
    nothing says whether it is a list.
    """

    def __init__(self, arguments: list[Any], objects: int) -> None:
        self._arguments, self.objects = arguments, objects
        self._tables: list[tuple[Any, int]] = [(arguments, 0)]
        """By number: each table that Lua knows of, and the argument that it is part of."""

    def entries(self, number: int) -> tuple[Any, ...]:
        """One level of a table, in the form that tables.lua reads."""
        table, argument = self._tables[number]
        plain: list[Any] = []
        inner: list[Any] = []
        # A nil would end a Lua list early.
        items = table.items() if type(table) is dict else enumerate(_present(table), 1)
        for key, value in items:
            if type(value) is dict or type(value) is list:
                inner += (key, len(self._tables))
                self._tables.append((value, argument if number else key - 1))
            elif value is not None:
                plain += (key, value)
        return (len(plain), *plain, *inner)

    def add(self, tree: Any) -> int:
        """Number a table that does not come from the arguments."""
        self._tables.append((tree, -1))
        return len(self._tables) - 1

    def read(self, text: str) -> Any:
        """Parse Lua's result. Each repeat of an unread table counts toward the size limit."""
        uses = Counter(_UNREAD_NUMBER.findall(text))
        repeated = (
            (count - 1) * len(msgspec.json.encode(self._tables[int(number)][0]))
            for number, count in uses.items()
            if count > 1
        )
        if len(text) + sum(repeated) > MAX_MESSAGE_BYTES:
            raise InputError(f"returned more than {MAX_MESSAGE_BYTES >> 20} MiB")
        return msgspec.json.decode(text)

    def restore(self, value: Any, original: Any = None) -> Any:
        """Convert a value back from Lua. `original` was in its place before the script ran."""
        if type(value) is dict and UNREAD in value:
            marks = {key: value[key] for key in value.keys() - {UNREAD}} if len(value) > 1 else None
            value, argument = self._tables[value[UNREAD]]
            if argument < self.objects or value is original:
                return value | marks if marks else value
        if type(value) is dict:
            return self._map(value, original if type(original) is dict else {})
        if type(value) is list:
            return self._list(value, original if type(original) is list else [])
        if type(value) is int and abs(value) >= _EXACT:
            same = type(original) is int and float(original) == value
            return original if same else self._large.get(value, value)
        return value

    def _map(self, value: dict[str, Any], original: dict[str, Any]) -> dict[str, Any]:
        result: dict[str, Any] = {key: None for key, old in original.items() if old is None}
        for key, child in value.items():
            old = original.get(key)
            if child is None:
                continue
            if not self._is_bare(child):
                result[key] = self.restore(child, old)
            elif _looks_empty(old):
                result[key] = old
            elif self.objects and key in self._empty:
                result[key] = self._empty[key]
        return result

    def _list(self, value: list[Any], original: list[Any]) -> list[Any]:
        present, names = _present(original), [self._name(item) for item in value]
        if names == [self._name(old) for old in present]:
            items = iter(value)
            return [old if old is None else self._item(next(items), old) for old in original]
        named = {name: old for old in present if (name := self._name(old))}
        return [self._item(item, named.get(name)) for item, name in zip(value, names, strict=True)]

    def _item(self, item: Any, original: Any) -> Any:
        return original if item == {} and _looks_empty(original) else self.restore(item, original)

    def _is_bare(self, value: Any) -> bool:
        """Whether the value is an empty table that does not come unread from a whole object."""
        if type(value) is dict and UNREAD in value:
            value, argument = self._tables[value[UNREAD]]
            return argument >= self.objects and not value
        return value in _EMPTY

    def _name(self, item: Any) -> str:
        if type(item) is dict and UNREAD in item:
            item = self._tables[item[UNREAD]][0]
        name = item.get("name") if type(item) is dict else None
        return name if isinstance(name, str) else ""

    @cached_property
    def _empty(self) -> dict[str, Any]:
        """The input's empty fields by name, so that one survives being moved or copied."""
        fields = _fields(self._arguments[: self.objects])
        return {key: value for key, value in fields if value in _EMPTY}

    @cached_property
    def _large(self) -> dict[int, int]:
        numbers = (value for _, value in _fields(self._arguments) if type(value) is int)
        return {int(float(number)): number for number in numbers if abs(number) >= _EXACT}


def _present(items: list[Any]) -> list[Any]:
    return [item for item in items if item is not None]


def _looks_empty(tree: Any) -> bool:
    """Whether Lua sees an empty table."""
    items = tree.values() if type(tree) is dict else tree
    return type(tree) in (dict, list) and all(item is None for item in items)


def _fields(tree: Any) -> Iterator[tuple[str, Any]]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        for key, value in node.items() if type(node) is dict else (("", item) for item in node):
            yield key, value
            if type(value) in (dict, list):
                waiting.append(value)
