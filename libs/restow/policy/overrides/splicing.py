"""Write a draft's edits into the original text, keeping all other text and its comments.

A new value is written on one line, in a form that YAML 1.1, YAML 1.2 and JSON all read alike.
"""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple
from urllib.parse import quote

from restow.model.errors import InputError
from restow.model.view import MAX_DEPTH, TOO_DEEP
from restow.policy.overrides.budget import WorkLimit
from restow.policy.overrides.editing import Draft, DraftEntry, Edited, entries_of
from restow.policy.overrides.parsing import COMMENT, NodeKind, Parsed, TextNode, line_end

MAX_CHARACTERS = 3 * 2**20
"""An API server takes no larger request."""

_WORD = re.compile(r"[A-Za-z/][A-Za-z0-9_./-]*")
_NO_STRING = re.compile(r"y|n|yes|no|on|off|true|false|null|nan|inf|infinity|e[-0-9_]+", re.I)
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
# No reader takes a scalar with one of these for anything but a string.
_ONLY_IN_BLOCKS = re.compile(r"[][{},?\r\n\x85\u2028\u2029]|^:|:$|^-$")
_STANDARD_TAGS = "tag:yaml.org,2002:"
_LONGEST_SIMPLE_KEY = 1_000
_COLON = re.compile(r"[ \t]*+:")
_JSON_COLON = re.compile(r"\s*+:")
_DASH = re.compile(rf"(?:\s++|{COMMENT})*+-")
_ENDS_BLOCK_SCALAR = re.compile(r"\r?\n(?: *+[^\s#]|\Z)")
_start = attrgetter("start")


class ValueWriter:
    def __init__(self, parsed: Parsed, budget: WorkLimit) -> None:
        self._parsed, self._budget, self._written = parsed, budget, 0

    def value(self, value: Any, in_block: bool = False, depth: int = 0) -> str:
        """Within brackets a new string always has quotes, so that JSON stays JSON."""
        if depth > MAX_DEPTH:
            raise InputError(TOO_DEEP)
        self._budget.spend(1)
        if isinstance(value, TextNode):
            node = self._parsed.resolved(value)
            if node.shape is NodeKind.SCALAR:
                return self._counted(_tag(node.tag) + _parsed_scalar(node))
            value = Edited(node.shape is NodeKind.MAP, entries_of(node), tag=node.tag)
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


def _parsed_scalar(node: TextNode) -> str:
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


class _Place(NamedTuple):
    """Where an entry stands in the text."""

    start: int
    body: int
    """After its colon or dash."""
    value: TextNode
    end: int


def spliced(draft: Draft, budget: WorkLimit) -> str:
    budget.spend(1 + len(draft.parsed.aliases), len(draft.parsed.text))
    return _Splicer(draft, budget).text()


class _Splicer:
    def __init__(self, draft: Draft, budget: WorkLimit) -> None:
        self._draft, self._parsed, self._text = draft, draft.parsed, draft.parsed.text
        self._writer = ValueWriter(draft.parsed, budget)
        self._newline = "\r\n" if "\r\n" in self._text else "\n"
        self._pieces: list[range | str] = []
        """Stretches of the original text, in their order, with the new text between them."""

    def text(self) -> str:
        root, value = self._parsed.root, self._draft.root.value
        self._keep(0, root.start)
        if places := self._places(value):
            self._collection(value, places)
        elif value is root:
            self._keep(root.start, root.end)
        else:
            around = self._newline if root.start == root.end else ""
            self._pieces.append(around + self._writer.value(value) + around)
        self._keep(root.end, len(self._text))
        return "".join(self._finished())

    def _keep(self, start: int, end: int) -> None:
        last = self._pieces[-1] if self._pieces else None
        if isinstance(last, range) and last.stop == start:
            self._pieces[-1] = range(last.start, end)
        elif start < end:
            self._pieces.append(range(start, end))

    def _places(self, value: Any) -> list[_Place]:
        """The position of each entry. Empty if the value must be rewritten, as with a `? key`."""
        if not (isinstance(value, Edited) and (node := value.origin) and node.style != ":"):
            return []
        if all(entry.is_removed for entry in value.entries):
            return []
        text, places, children = self._text, list[_Place](), iter(node.children)
        for child in children:
            start = body = child.start
            if node.shape is NodeKind.MAP:
                colon = (_JSON_COLON if self._parsed.is_json else _COLON).match(text, child.end)
                if not colon:
                    return []
                body, child = colon.end(), next(children)
            elif not node.style:
                if not (dash := _DASH.match(text, places[-1].end if places else node.first)):
                    return []
                start, body = dash.end() - 1, dash.end()
            end = child.end if node.style else line_end(text, child.end)
            places.append(_Place(start, body, child, end))
        return places

    def _collection(self, edited: Edited, places: list[_Place]) -> None:
        node = edited.origin
        assert node
        indent = None if node.style else self._newline + " " * node.column
        separator = indent or self._comma(node, places)
        self._keep(node.start, places[0].start)
        for number, entry in enumerate(one for one in edited.entries if not one.is_removed):
            if entry.index and number:
                self._keep(places[entry.index - 1].end, places[entry.index].start)
            elif entry.index and indent:  # the comments above what is now the first entry
                gap = self._text[places[entry.index - 1].end : places[entry.index].start]
                self._pieces.append(gap.lstrip())
            elif number:
                self._pieces.append(separator)
            if entry.index is None:
                self._pieces.append(self._writer.entry(entry.key, entry.value, indent))
            else:
                self._entry(entry, places[entry.index], in_block=indent is not None)
        self._keep(places[-1].end, node.end)

    def _comma(self, node: TextNode, places: list[_Place]) -> str:
        """The separator for a new entry, with the same line break and indent as the first entry."""
        opening = self._text[node.start : places[0].start]
        return "," + (opening[len(opening.rstrip()) :] or " ")

    def _entry(self, entry: DraftEntry, place: _Place, in_block: bool) -> None:
        text, old = self._text, place.value
        if entry.value is old:
            self._keep(place.start, place.end)
            return
        if places := self._places(entry.value):
            self._keep(place.start, old.start)
            self._collection(entry.value, places)
        else:
            self._keep(place.start, place.body)
            needs_space = place.body < old.start or old.start == old.end or in_block
            after = " " if text.startswith("#", old.end) else ""
            new = self._writer.value(entry.value, in_block)
            self._pieces.append(f"{' ' if needs_space else ''}{new}{after}")
        self._keep(old.end, place.end)

    def _finished(self) -> Iterator[str]:
        """Write out the unchanged values whose text would mean something else among the changes."""
        kept = [piece for piece in self._pieces if isinstance(piece, range)]
        aliases, text = self._parsed.aliases, self._text
        pieces = [piece for piece in self._pieces if piece]
        for number, piece in enumerate(pieces):
            if isinstance(piece, str):
                yield piece
                continue
            first, last = (bisect_left(aliases, at, key=_start) for at in (piece.start, piece.stop))
            anew = [alias for alias in aliases[first:last] if not self._is_whole(alias, kept)]
            scalar = self._parsed.block_scalars.get(piece.stop)
            if scalar and not self._ends(scalar, pieces[number + 1 : number + 4]):
                anew.append(scalar)
            edges = [piece.start, *(at for one in anew for at in (one.start, one.end)), piece.stop]
            for index, (start, end) in enumerate(pairwise(edges)):
                if index % 2 == 0:
                    yield text[start:end]
                else:
                    node = anew[index // 2]
                    yield (node.anchor and f"&{node.anchor} ") + self._writer.value(node)

    def _is_whole(self, alias: TextNode, kept: list[range]) -> bool:
        """Whether the value with the alias's anchor is still there as it was."""
        node = self._parsed.resolved(alias)
        index = bisect_right(kept, node.start, key=_start) - 1
        return id(node) not in self._draft.changed and index >= 0 and node.end <= kept[index].stop

    def _ends(self, scalar: TextNode, following: list[range | str]) -> bool:
        """Whether a block scalar keeps its exact value when `following` comes after it."""
        if scalar.end == len(self._text):
            return not following
        after = (self._text[p.start : p.stop] if isinstance(p, range) else p for p in following)
        return bool(_ENDS_BLOCK_SCALAR.match("".join(after)))
