"""Type YAML's scalars as kubectl does: yes is true and 0644 is octal, but a date is text."""

import re
from functools import lru_cache
from typing import Any

from restow.model.view import number

_WORDS: dict[str, Any] = {
    spelling: value
    for words, value in (("null ~", None), ("true yes y on", True), ("false no n off", False))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_NUMBER = re.compile(
    r"""[+-]?(?:
        (?P<octal>0[0-7]{1,22})
      | (?P<decimal>[0-9]{1,19})
      | (?P<prefixed>0(?:x[0-9a-f]{1,16}|o[0-7]{1,22}|b[01]{1,64}))
      | (?:\.[0-9]{1,64}|[0-9]{1,64}(?:\.[0-9]{0,64})?)(?:e[+-]?[0-9]{1,2})?
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_BASES = {"octal": 8, "decimal": 10, "prefixed": 0}
_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}


@lru_cache(maxsize=4096)
def plain(text: str) -> Any:
    """The value of a scalar without quotes."""
    if text in _WORDS:
        return _WORDS[text]
    digits = text if text.startswith(("_", "._")) else text.replace("_", "")
    if not (found := _NUMBER.fullmatch(digits)):
        return text
    return int(digits, _BASES[found.lastgroup]) if found.lastgroup else number(digits)


@lru_cache(maxsize=4096)
def key_of(text: str) -> str:
    """A key without quotes is typed too and then made text again, so `on` becomes `true`."""
    value = plain(text)
    return text if value is None or isinstance(value, str) else str(value).lower()


def tagged(tag: str, text: str) -> Any:
    return plain(text) if tag in _TYPED else text
