"""A fieldOverrider changes only what it names."""

import json
import random

import pytest
import yaml

from restow.model.errors import InputError
from restow.policy.overrides.pointers import edit
from tests.policy.test_overrides import overridden, overriding, plain


def config_map(text, name="settings", namespace="shop"):
    metadata = {"namespace": namespace, "name": name}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"it": text}}


def field_edits(*changes, format="yaml"):
    """Each change is an overrider of its own."""
    keys = "operator", "subPath", "value"
    return [
        {"fieldPath": "/data/it", format: [dict(zip(keys, one, strict=False))]} for one in changes
    ]


def edited(text, *changes, format="yaml"):
    policy = overriding(fieldOverrider=field_edits(*changes, format=format))
    return overridden(config_map(text), policy)["data"]["it"]


def test_all_but_the_named_value_keeps_its_very_text():
    text = """\
#cloud-config
server: old   # set for each member
zip: "02134"
tag: '7e2'
answer: "n"
mode: "0o644"
version: 2.10
serial: 123456789012345678901234567890
at: 12:30:45
on: &flags {day: 2031-01-02, mask: 0755}
again: *flags
secret: !vault db/password
script: |+
  echo é😀

---
second: 1.50
"""

    assert edited(text, ("replace", "/server", "new")) == text.replace("old", "new")


@pytest.mark.parametrize(
    ("value", "written"),
    [
        *((text, f'"{text}"') for text in ("02134", "7e2", "y", "Off", "0o17", "1_000", "12:30")),
        *((text, f'"{text}"') for text in ("", "~", "null", ".inf", "2031-01-02", "<<", "a: b")),
        ("eu.example/web", "eu.example/web"),
        ("two\nlines\u2028", '"two\\nlines\\u2028"'),
        (1e30, "1.0e+30"),
        (2**63 - 1, "9223372036854775807"),
        (None, "null"),
        ({"on": ["no", True]}, '{"on": ["no", true]}'),
    ],
)
def test_a_written_value_has_quotes_wherever_some_reader_would_misread_it(value, written):
    assert edited("a: 1\n", ("replace", "/a", value)) == f"a: {written}\n"


@pytest.mark.parametrize(
    ("text", "change", "expected"),
    [
        ("a: 1 # one\n", ("add", "/no", 2), 'a: 1 # one\n"no": 2\n'),
        ("a: 1\r\nb: 2\r\n", ("add", "/c", 3), "a: 1\r\nb: 2\r\nc: 3\r\n"),
        ("\ufeffa: 1\n", ("replace", "/a", 2), "\ufeffa: 2\n"),
        ("a: 1\n# about b\nb: 2\n", ("remove", "/a"), "# about b\nb: 2\n"),
        ("a:\n- x\nb: 1\n", ("remove", "/a/0"), "a: []\nb: 1\n"),
        ("a:\n- x: 1\n", ("add", "/a/0/z", 2), "a:\n- x: 1\n  z: 2\n"),
        ("a:\n  - 1.10\n", ("add", "/a/0", "x"), "a:\n  - x\n  - 1.10\n"),
        ("on: {push: 1}\n", ("replace", "/on/push", 2), "on: {push: 2}\n"),
        ("on: {push: 1}\n", ("replace", "/true/push", 2), "on: {push: 2}\n"),
        ("80: a\n", ("add", "/80", "b"), "80: b\n"),
        ("a: 1\na: 1\n", ("replace", "/a", 2), "a: 2\n"),
        ("a: |\n  x", ("add", "/b", 1), 'a: "x"\nb: 1'),
        ("a: |+\n  x\nb: 1\n\n", ("remove", "/b"), 'a: "x\\n"\n\n'),
        ("# nothing yet\n", ("add", "/a", 1), '# nothing yet\n\n{"a": 1}\n'),
        ("? a\n: 1.10\n", ("add", "/b", 1), '{a: 1.10, "b": 1}\n'),
        ("a: &x [1.10]\nb: *x\n", ("add", "/a/-", 2), "a: &x [1.10, 2]\nb: [1.10]\n"),
        ("a: &x [1.10]\nb: *x\n", ("add", "/b/-", 2), "a: &x [1.10]\nb: [1.10, 2]\n"),
        ("a: &x '01'\nb: *x\n", ("remove", "/a"), 'b: "01"\n'),
        (
            "a: &x {p: 1, q: 2}\nb:\n  <<: *x\n",
            ("replace", "/b/p", 3),
            "a: &x {p: 1, q: 2}\nb:\n  <<: *x\n  p: 3\n",
        ),
        (
            "a: &x {p: 1, q: 2}\nb:\n  <<: *x\n",
            ("remove", "/b/p"),
            "a: &x {p: 1, q: 2}\nb:\n  q: 2\n",
        ),
    ],
)
def test_a_change_fits_into_the_text_around_it(text, change, expected):
    assert edited(text, change) == expected


@pytest.mark.parametrize("format", ["json", "yaml"])
def test_json_keeps_its_numbers_and_its_layout(format):
    text = '{\n  "a": 1.10,\n  "b": [1E400, "\\u00e9", 123456789012345678901234567890]\n}\n'

    result = edited(text, ("add", "/c", "x"), ("replace", "/b/1", "y"), format=format)

    assert result == text.replace("\\u00e9", "y").replace("]\n", '],\n  "c": "x"\n')


def test_other_overriders_see_the_document_as_it_is_by_then():
    first = overriding("a", fieldOverrider=field_edits(("add", "/b", 2)))
    second = overriding("b", fieldOverrider=field_edits(("add", "/c", 3), format="json"))
    third = overriding("c", plaintext=[plain("replace", "/data/it", "z: 0\n")])
    fourth = overriding("d", fieldOverrider=field_edits(("add", "/b", 2)))
    tree = config_map('{"a": 1}')

    assert overridden(tree, first, second)["data"]["it"] == '{"a": 1, "b": 2, "c": 3}'
    assert overridden(tree, first, third, fourth)["data"]["it"] == "z: 0\nb: 2\n"


@pytest.mark.parametrize(
    ("text", "format", "cause"),
    [
        ("a: 1\n", "yaml", "'/b/c': there is no 'b'"),
        ("b: 1\n", "yaml", "'/b/c': there is no 'c'"),
        ("b: [\n", "yaml", "line 2: "),
        ("b: &x [*x]\n", "yaml", "line 1: no anchor named 'x'"),
        ("b: 1\n", "json", "not JSON"),
        ("[" * 300 + "]" * 300, "json", "nested deeper than 200"),
        ("[" * 300 + "]" * 300, "yaml", "line 1: nested deeper than 200"),
    ],
)
def test_a_document_that_cannot_be_edited_is_named_with_the_cause(text, format, cause):
    with pytest.raises(InputError, match=f"shop/it: fieldOverrider: '/data/it': {cause}"):
        edited(text, ("replace", "/b/c", 1), format=format)


SCALARS = (None, True, 7, 1.5, "", "y", "010", "a b", "a, b", "- x", "#", "one\ntwo\n", "end\n\n")


def random_value(rng, made, depth=0):
    """What is in `made` may be used again, which YAML writes as an alias."""
    if made and rng.random() < 0.15:
        return rng.choice(made)
    if depth and (depth > 3 or rng.random() < 0.45):
        return rng.choice(SCALARS)
    items = [random_value(rng, made, depth + 1) for _ in range(rng.randrange(4))]
    entries = dict(zip(rng.sample("pqrs", 4), items, strict=False))
    if bases := [one for one in made if isinstance(one, dict) and rng.random() < 0.2]:
        entries["MERGE"] = rng.choice((bases[:1], bases[0]))
    made.append(items if rng.random() < 0.5 else entries)
    return made[-1]


def random_text(rng, value, format):
    if format == "json":
        return json.dumps(value, indent=rng.choice((None, 2, "\t")))

    class Dumper(yaml.SafeDumper):
        def represent_scalar(self, tag, value, style=None):
            style = rng.choice((None, None, "|", ">", "'")) if tag.endswith("str") else style
            return super().represent_scalar(tag, value, style)

    text = yaml.dump(
        value,
        Dumper=Dumper,
        default_flow_style=rng.choice((False, False, None, True)),
        indent=rng.choice((2, 4)),
        width=rng.choice((10, 80)),
        explicit_start=rng.random() < 0.2,
    ).replace("MERGE", "<<")
    lines = [
        line + rng.choice(("", "", "", "", "  # note", "\n", "\n        # note"))
        for line in text.splitlines()
    ]
    return ("\n".join(lines) + rng.choice(("", "\n"))).replace("\n", rng.choice(("\n", "\r\n")))


def random_change(rng, tree):
    path = ""
    while True:
        keys = list(tree) if isinstance(tree, dict) else range(len(tree))
        if not keys or rng.random() < 0.2:
            key = rng.choice("pqz") if isinstance(tree, dict) else rng.randint(0, len(tree))
            return "add", f"{path}/{key}", random_value(rng, [], 2)
        key = rng.choice(keys)
        path, tree = f"{path}/{key}", tree[key]
        if not isinstance(tree, dict | list) or rng.random() < 0.3:
            return rng.choice(("remove", "replace")), path, random_value(rng, [], 2)


@pytest.mark.parametrize("format", ["yaml", "json"])
def test_editing_the_text_gives_what_editing_the_loaded_document_does(format):
    load = json.loads if format == "json" else lambda text: yaml.load(text, yaml.CSafeLoader)
    checked = 0
    for seed in range(1000):
        rng = random.Random(seed)
        text = random_text(rng, random_value(rng, []), format)
        try:
            expected = json.loads(json.dumps(load(text)))
        except (yaml.YAMLError, TypeError):  # a comment fell where none may stand
            continue
        changes = []
        for _ in range(rng.randint(1, 4)):
            changes.append(change := random_change(rng, expected))
            edit(expected, *json.loads(json.dumps(change)))

        result = edited(text, *changes, format=format)

        assert load(result) == expected, (seed, text, changes, result)
        checked += 1
    assert checked > 800
