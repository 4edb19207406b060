"""The `kube` module that Lua scripts can call. There is one instance for each run."""

import math
from fractions import Fraction
from typing import Any

import msgspec

from restow.interpreter import pods
from restow.interpreter.lua.inputs import Inputs
from restow.interpreter.lua.protocol import POD_TEMPLATE
from restow.model import quantity
from restow.model.errors import InputError
from restow.model.view import Tree

MADE_BY = "\x00call"
"""Marks a returned table as the result of that call of accuratePodRequirements, from 1."""

_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_DECIMAL = ("n", "u", "m", "", "k", "M", "G", "T", "P", "E")


class Kube:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._calls: list[tuple[Tree, Tree]] = []

    def call(self, name: str, arguments: list[Any]) -> Any:
        match name, [self._inputs.restore(argument) for argument in arguments]:
            case "resourceAdd", _:
                return _add([each for each in arguments if each is not None])
            case "getResourceQuantity", [value]:
                if (number := quantity.parse(0 if value is None else value)) < 0:
                    raise InputError("the quantity must not be negative")
                return float(number)
            case "accuratePodRequirements", [dict() as template]:
                requirements = pods.requirements(template)
                self._calls.append((template, requirements or {}))
                return requirements
            case "getPodDependencies", [dict() as template, str() | int() | None as namespace]:
                where = "default" if namespace is None else str(namespace)
                found = pods.dependencies(template, where)
                return msgspec.to_builtins(found) or None
        raise InputError("wrong number or type of arguments")

    def with_template(self, requirements: Any) -> Any:
        """Add the template that the requirements came from, unless the script has changed them."""
        if not isinstance(requirements, dict | None):
            return requirements
        given = dict(requirements or {})
        number = given.pop(MADE_BY, 1 if len(self._calls) == 1 else 0)
        if number and POD_TEMPLATE not in given:
            template, made = self._calls[number - 1]
            if all(given.get(key) == made.get(key) for key in ("resourceRequest", "nodeClaim")):
                given[POD_TEMPLATE] = template
        return given


def _add(values: list[Any]) -> str:
    """The sum in Kubernetes' canonical form, with the kind of suffix of the first term."""
    terms = [(quantity.parse(value), str(value)) for value in values]
    total = sum((number for number, _ in terms), Fraction())
    binary = next((text for number, text in terms if number), "").endswith("i")
    if binary and total.denominator == 1 and abs(total) >= 1024:
        count, base, suffixes = int(total), 1024, list(_BINARY)
    else:
        count, base, suffixes = math.ceil(total * 10**9), 1000, list(_DECIMAL)
    while count and count % base == 0 and len(suffixes) > 1:
        count, suffixes = count // base, suffixes[1:]
    return f"{count}{suffixes[0]}" if count else "0"
