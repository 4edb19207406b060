"""Rewrite a script from Karmada's Lua 5.1 for Lua 5.2. Every line keeps its number."""

import re
from functools import lru_cache

_TOKEN = re.compile(
    r"""
    (?:--)?\[(?P<level>=*)\[.*?\](?P=level)\] | --[^\n]*
    | (?P<text> "(?:\\.|[^"\\\n])*+" | '(?:\\.|[^'\\\n])*+' )
    | (?P<empty> \{[ \t]*\} )
    | (?P<varargs> \bfunction\b[\s\w.:]*\([\s\w,]*\.\.\.\s*\) )
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"""(\\[abfnrtv\\"'\r\n0-9])|\\(.)""")


@lru_cache(maxsize=256)
def translated(source: str) -> str:
    return _TOKEN.sub(_rewritten, source)


def _rewritten(token: re.Match[str]) -> str:
    if token["text"]:  # an unknown escape, such as \. in a pattern, is the character itself
        return _ESCAPE.sub(r"\1\2", token[0])
    if token["empty"]:  # pairs() gives the keys of such a table in the order they were added
        return "(_new_table())"
    if token["varargs"]:
        return f"{token[0]} local arg = _pack(...);"
    return token[0]
