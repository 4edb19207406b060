"""Parse a YAML or JSON document into nodes that know their position in its text."""

import json
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import msgspec
import yaml

from restow.model.errors import InputError, quoted
from restow.model.view import MAX_DEPTH, TOO_DEEP
from restow.policy.overrides.budget import MAX_STEPS, WorkLimit

COMMENT = r"#[^\r\n\x85\u2028\u2029]*+"

_LINE_END = re.compile(rf"[ \t]*+(?:{COMMENT})?")
_TAG_DIRECTIVE = re.compile(r"%TAG[ \t]++\S++[ \t]++\S*+")
_MAX_TAG_DIRECTIVES = 1_000
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{}]|[^][{}\s,:]++')
_MOST_REMEMBERED = 32


class NodeKind(Enum):
    SCALAR, ALIAS, MAP, LIST = range(4)


class TextNode(msgspec.Struct, gc=False):
    """A value at `text[start:end]`, with its anchor and tag. It never changes once parsed."""

    shape: NodeKind
    start: int
    end: int
    value: str = ""
    """What a scalar says, without its quotes."""
    style: str = ""
    """A scalar's quote, `|` or `>`. A collection has its bracket, or `:` for `[a: b]`."""
    tag: str = ""
    anchor: str = ""
    children: "Sequence[TextNode]" = ()
    """A map's keys and values, in turn."""
    first: int = 0
    """Where a block collection's first key or dash is."""
    column: int = 0
    target: int = 0
    """An alias's index in `Parsed.anchored`."""


class Parsed:
    """The first document of a text. Any others stay unread."""

    def __init__(self, text: str, is_json: bool, budget: WorkLimit) -> None:
        self.text, self.is_json = text, is_json
        self.anchored: list[TextNode] = []
        self.aliases: list[TextNode] = []
        self.block_scalars: dict[int, TextNode] = {}
        """The block scalars, by the position at which they end."""
        before = budget.done
        budget.spend(1, len(text))
        self.root = _json(text, budget) if is_json else _YamlParser(self, budget).root()
        self.steps = budget.done - before

    def resolved(self, node: TextNode) -> TextNode:
        return self.anchored[node.target] if node.shape is NodeKind.ALIAS else node


_remembered: OrderedDict[tuple[str, bool], Parsed] = OrderedDict()
_remembering = threading.Lock()


def parse(text: str, is_json: bool, budget: WorkLimit) -> Parsed:
    """Parse a document. Recent results are cached, since all members start from the same text."""
    with _remembering:
        if found := _remembered.get(key := (text, is_json)):
            _remembered.move_to_end(key)
    if found:
        budget.recall(found.steps)
        return found
    found = Parsed(text, is_json, budget)
    with _remembering:
        _remembered[key] = found
        while (
            len(_remembered) > _MOST_REMEMBERED
            or sum(each.steps for each in _remembered.values()) > MAX_STEPS
        ):
            _remembered.popitem(last=False)
    return found


def line_end(text: str, position: int) -> int:
    """The position after the spaces and the comment that follow a value."""
    found = _LINE_END.match(text, position)
    assert found
    return found.end()


def _json(text: str, budget: WorkLimit) -> TextNode:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except msgspec.DecodeError as error:
        raise InputError(f"not JSON: {error}") from None
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    levels: list[list[TextNode]] = [[]]
    for token in _JSON_TOKEN.finditer(text):
        word, (start, end) = token[0], token.span()
        if word in ("]", "}"):
            children = levels.pop()
            levels[-1][-1].children, levels[-1][-1].end = children, end
            continue
        budget.spend(1)
        if word in ("[", "{"):
            shape = NodeKind.MAP if word == "{" else NodeKind.LIST
            levels[-1].append(TextNode(shape, start, end, "", word))
            if len(levels) > MAX_DEPTH:
                raise InputError(TOO_DEEP)
            levels.append([])
        elif word[0] == '"':
            value = json.loads(word) if "\\" in word else word[1:-1]
            levels[-1].append(TextNode(NodeKind.SCALAR, start, end, value, '"'))
        else:
            levels[-1].append(TextNode(NodeKind.SCALAR, start, end, word))
    return levels[0][0]


class _YamlParser:
    def __init__(self, parsed: Parsed, budget: WorkLimit) -> None:
        self._parsed, self._text, self._budget = parsed, parsed.text, budget
        self._anchors: dict[str, int] = {}
        self._next: Callable[[], Any] = yaml.CSafeLoader(parsed.text).get_event

    def root(self) -> TextNode:
        # libyaml compares each directive with all the others, and copies one into each tag.
        if sum(map(len, _TAG_DIRECTIVE.findall(self._text))) > _MAX_TAG_DIRECTIVES:
            raise InputError(f"%TAG directives of more than {_MAX_TAG_DIRECTIVES:,} characters")
        try:
            self._next()
            if type(self._next()) is yaml.StreamEndEvent:
                self._parsed.text += "\n{}\n" if self._text else "{}\n"
                end = len(self._parsed.text) - 1
                return TextNode(NodeKind.MAP, end - 2, end, style="{")
            return self._node(self._next(), 0)
        except yaml.MarkedYAMLError as error:
            line = 1 + (error.problem_mark.line if error.problem_mark else 0)
            raise InputError(f"line {line}: {error.problem}") from None
        except yaml.reader.ReaderError as error:
            line = 1 + self._text.encode().count(b"\n", 0, error.position)
            raise InputError(f"line {line}: {error.reason}") from None

    def _node(self, event: Any, depth: int) -> TextNode:
        self._budget.spend(1)
        kind, start, end = type(event), event.start_mark.index, event.end_mark.index
        if kind is yaml.AliasEvent:
            if (target := self._anchors.get(event.anchor)) is None:
                cause = f"no anchor named {quoted(event.anchor)} ends earlier in this document"
                raise InputError(f"line {event.start_mark.line + 1}: {cause}")
            alias = TextNode(NodeKind.ALIAS, start, end, target=target)
            self._parsed.aliases.append(alias)
            return alias
        if kind is not yaml.ScalarEvent:
            self._anchors.pop(event.anchor, None)
            node = self._collection(event, depth)
        else:
            node = TextNode(NodeKind.SCALAR, start, end, event.value, event.style or "")
            if event.style in ("|", ">"):  # its last line break separates it from what follows
                node.end -= self._text.endswith("\n", 0, node.end)
                node.end -= self._text.endswith("\r", 0, node.end)
                self._parsed.block_scalars[node.end] = node
        node.tag = event.tag or ""
        if event.anchor:
            node.anchor, self._anchors[event.anchor] = event.anchor, len(self._parsed.anchored)
            self._parsed.anchored.append(node)
        return node

    def _collection(self, event: Any, depth: int) -> TextNode:
        if depth >= MAX_DEPTH:
            raise InputError(f"line {event.start_mark.line + 1}: {TOO_DEEP}")
        is_map, text, children = type(event) is yaml.MappingStartEvent, self._text, []
        closing: Any = yaml.MappingEndEvent if is_map else yaml.SequenceEndEvent
        while not isinstance(last := self._next(), closing):
            children.append(self._node(last, depth + 1))
        start, opened = event.start_mark.index, event.end_mark.index
        node = TextNode(NodeKind.MAP if is_map else NodeKind.LIST, start, last.end_mark.index)
        node.children = children
        if not event.flow_style:
            # The event of a list that is not indented under its key ends after the first dash.
            past = not is_map and text[opened : opened + 1] != "-"
            node.first, node.column = opened - past, event.end_mark.column - past
            node.end = line_end(text, children[-1].end)
        elif opened > start and text[opened - 1] in "[{":
            node.style = text[opened - 1]
        else:
            node.style, node.end = ":", children[-1].end
        return node
