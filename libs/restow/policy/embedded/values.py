"""Write a value on one line, so that YAML 1.1, YAML 1.2 and JSON readers all take it alike."""

import json
import re
from typing import Any
from urllib.parse import quote

from restow.model.errors import InputError
from restow.model.view import MAX_DEPTH, TOO_DEEP
from restow.policy.budget import Budget
from restow.policy.embedded.editing import Edited, entries_of
from restow.policy.embedded.parsing import Node, Parsed, Shape

MAX_CHARACTERS = 3 * 2**20
"""An API server takes no larger request."""

_WORD = re.compile(r"[A-Za-z/][A-Za-z0-9_./-]*")
_NO_STRING = re.compile(r"y|n|yes|no|on|off|true|false|null|nan|inf|infinity|e[-0-9_]+", re.I)
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
# No reader takes a scalar with one of these for anything but a string.
_ONLY_IN_BLOCKS = re.compile(r"[][{},?\r\n\x85\u2028\u2029]|^:|:$|^-$")
_STANDARD_TAGS = "tag:yaml.org,2002:"
_LONGEST_SIMPLE_KEY = 1_000


class ValueWriter:
    def __init__(self, parsed: Parsed, budget: Budget) -> None:
        self._parsed, self._budget, self._written = parsed, budget, 0

    def value(self, value: Any, in_block: bool = False, depth: int = 0) -> str:
        """Within brackets a new string always has quotes, so that JSON stays JSON."""
        if depth > MAX_DEPTH:
            raise InputError(TOO_DEEP)
        self._budget.spend(1)
        if isinstance(value, Node):
            node = self._parsed.resolved(value)
            if node.shape is Shape.SCALAR:
                return self._counted(_tag(node.tag) + _parsed_scalar(node))
            value = Edited(node.shape is Shape.MAP, entries_of(node), tag=node.tag)
        pairs: list[tuple[Any, Any]]
        if isinstance(value, Edited):
            tag, is_map = _tag(value.tag), value.is_map
            pairs = [(each.key, each.value) for each in value.entries if not each.is_removed]
        elif isinstance(value, dict):
            tag, is_map, pairs = "", True, list(value.items())
        elif isinstance(value, list):
            tag, is_map, pairs = "", False, [(None, item) for item in value]
        else:
            return self._counted(_new_scalar(value, in_block))
        inner = ", ".join([self.entry(key, item, depth=depth + 1) for key, item in pairs])
        return self._counted(tag) + (f"{{{inner}}}" if is_map else f"[{inner}]")

    def entry(self, key: Any, value: Any, indent: str | None = None, depth: int = 0) -> str:
        """`indent` starts a new line in a block collection, and is None within brackets."""
        in_block = indent is not None
        text = self.value(value, in_block, depth)
        if key is None:
            return f"- {text}" if in_block else text
        name = self.value(key, in_block, depth)
        if len(name) > _LONGEST_SIMPLE_KEY and not self._parsed.is_json:
            return f"? {name}{indent or ' '}: {text}"
        return f"{name}: {text}"

    def _counted(self, text: str) -> str:
        self._budget.spend(0, len(text))
        self._written += len(text)
        if self._written > MAX_CHARACTERS:
            raise InputError(f"the overrides write more than {MAX_CHARACTERS:,} characters")
        return text


def _new_scalar(value: object, in_block: bool) -> str:
    if isinstance(value, str):
        is_plain = in_block and _WORD.fullmatch(value) and not _NO_STRING.fullmatch(value)
        return value if is_plain else _quoted(value)
    text = json.dumps(value)
    # YAML 1.1 reads 1e+16 as a string.
    return text.replace("e", ".0e") if isinstance(value, float) and "." not in text else text


def _parsed_scalar(node: Node) -> str:
    if node.style or _ONLY_IN_BLOCKS.search(node.value):
        return _quoted(node.value)
    return node.value or ('""' if node.tag else "null")


def _quoted(text: str) -> str:
    text = json.dumps(text, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _tag(tag: str) -> str:
    if tag.startswith(_STANDARD_TAGS):
        return f"!!{quote(tag.removeprefix(_STANDARD_TAGS), ':/')} "
    if tag.startswith("!"):
        return f"!{quote(tag[1:], ':/')} "
    return tag and f"!<{quote(tag, ':/,')}> "
