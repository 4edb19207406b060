"""Leaving unread blocks out changes nothing else."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import inspect

from restow.capacity.inventory import KINDS
from restow.manifests.yaml_trees import YamlReader
from restow.member.snapshot import UNREAD
from restow.model.errors import InputError


def read(text, unread=("env",)):
    data = memoryview(text.encode())
    return next(YamlReader(len(data), unread=unread).read(data))[1]


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("a: 1\nenv:\n- x\n-\n  y\nb: 2\n", {"a": 1, "env": None, "b": 2}),
        ("a:\n- env:\n  - x\n  b: 2\n- c\n", {"a": [{"env": None, "b": 2}, "c"]}),
        ("a:\r\n  env:\r\n    x: 1\r\n\r\n# y\r\n    z: 1\r\nb: 2", {"a": {"env": None}, "b": 2}),
        (
            "a:\n  env: prod\n  environment:\n    x: 1\n",
            {"a": {"env": "prod", "environment": {"x": 1}}},
        ),
        ("a: 1\nenv:\n  x: &x 1\nb: *x\n", {"a": 1, "env": {"x": 1}, "b": 1}),
        ("a: {\n env:\n  [1]}\nb: 2\n", {"a": {"env": [1]}, "b": 2}),
    ],
)
def test_only_what_is_indented_under_an_unread_key_is_left_out(text, tree):
    assert read(text) == tree


def test_an_error_after_a_block_has_its_true_line():
    with pytest.raises(InputError, match="line 5: the key 'a'"):
        read("a: 1\nenv:\n- x\n- y\na: 2\n")


WORDS = st.sampled_from(["env:", "\n", "\n", " ", "  ", "- ", "x", "'", '"', "#", "y" * 30])
TREES = st.recursive(
    st.integers(0, 9) | st.lists(WORDS, max_size=12).map("".join),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["env", "a", "z"]), inner)
    ),
    max_leaves=20,
)


def shape(tree):
    """All but the unread keys, and but the text that only looks as if it held one."""
    if isinstance(tree, dict):
        return {key: shape(value) for key, value in tree.items() if key != "env"}
    if isinstance(tree, list):
        return [*map(shape, tree)]
    return "text" if "env:" in str(tree) else tree


@settings(max_examples=300)
@given(TREES, st.booleans(), st.sampled_from([2, 4]))
def test_the_rest_of_any_document_reads_the_same(tree, as_kubectl, indent):
    class Dumper(yaml.CSafeDumper):
        def represent_str(self, text):
            style = "|" if as_kubectl and "\n" in text else None
            return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    Dumper.add_representer(str, Dumper.represent_str)
    text = yaml.dump({"a": tree, "z": [tree]}, Dumper=Dumper, indent=indent)
    assert shape(read(text)) == shape(read(text, unread=()))


def test_no_view_of_a_member_reads_what_a_snapshot_leaves_out():
    described = repr([inspect.type_info(kind.view) for kind in KINDS])
    assert "encode_name='nodeName'" in described
    assert [name for name in UNREAD if f"encode_name='{name}'" in described] == []
    assert "AnyType" not in described
