"""Apply one rule's overriders to a resource, in place."""

import json
from collections.abc import Iterator
from typing import Any

import yaml

from restow.model.errors import InputError, blaming
from restow.model.override import (
    EntriesOverrider,
    FieldOverrider,
    ImageOverrider,
    Overriders,
    WordsOverrider,
)
from restow.model.text import quoted
from restow.model.view import Tree
from restow.model.yaml_trees import parse_yaml
from restow.policy.images import override_image
from restow.policy.pointers import edit, look_up

_CONTAINERS = {
    "Pod": "/spec/containers",
    **dict.fromkeys(
        ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job"),
        "/spec/template/spec/containers",
    ),
}


def apply_overriders(tree: Tree, overriders: Overriders) -> None:
    with blaming("imageOverrider"):
        for image in overriders.image_overrider:
            _images(tree, image)
    for field, words in (
        ("command", overriders.command_overrider),
        ("args", overriders.args_overrider),
    ):
        for change in words:
            _words(tree, field, change)
    for field, entries in (
        ("labels", overriders.labels_overrider),
        ("annotations", overriders.annotations_overrider),
    ):
        for entry in entries:
            _entries(tree["metadata"], field, entry)
    with blaming("fieldOverrider"):
        for document in overriders.field_overrider:
            _document(tree, document)
    with blaming("plaintext"):
        for patch in overriders.plaintext:
            if not patch.path:
                raise InputError("path: missing")
            edit(tree, patch.operator, patch.path, patch.value)


def _containers(tree: Tree) -> Iterator[tuple[str, Tree]]:
    """The kinds whose containers Karmada finds, so that one policy does the same on both."""
    if path := _CONTAINERS.get(tree["kind"]):
        try:
            containers = look_up(tree, path)
        except InputError:
            return
        for index, container in enumerate(containers if isinstance(containers, list) else ()):
            if isinstance(container, dict):
                yield f"{path}/{index}", container


def _string(tree: Tree, path: str) -> str:
    if not isinstance(text := look_up(tree, path), str):
        raise InputError(f"{quoted(path)} is not a string")
    return text


def _images(tree: Tree, overrider: ImageOverrider) -> None:
    everywhere = [f"{path}/image" for path, _ in _containers(tree)]
    for path in [overrider.predicate.path] if overrider.predicate else everywhere:
        edit(tree, "replace", path, override_image(_string(tree, path), overrider))


def _words(tree: Tree, field: str, overrider: WordsOverrider) -> None:
    for _, container in _containers(tree):
        if container.get("name") == overrider.container_name:
            words = container.get(field) or []
            if overrider.operator == "add":
                container[field] = [*words, *overrider.value]
            else:
                container[field] = [word for word in words if word not in overrider.value]


def _entries(metadata: Tree, field: str, overrider: EntriesOverrider) -> None:
    entries = metadata[field] = metadata.get(field) or {}
    for key, value in overrider.value.items():
        if overrider.operator == "remove":
            entries.pop(key, None)
        elif overrider.operator == "add" or key in entries:
            entries[key] = value


def _document(tree: Tree, overrider: FieldOverrider) -> None:
    text = _string(tree, overrider.field_path)
    with blaming(quoted(overrider.field_path)):
        # Other documents of a YAML string are kept; the edits concern the first.
        first, *others = list(parse_yaml(text)) or [{}] if overrider.yaml else [_json(text)]
        for change in overrider.yaml or overrider.json:
            first = edit(first, change.operator, change.sub_path, change.value)
    if overrider.yaml:
        text = yaml.safe_dump_all([first, *others], sort_keys=False, allow_unicode=True)
    else:
        text = json.dumps(first, separators=(",", ":"), ensure_ascii=False)
    edit(tree, "replace", overrider.field_path, text)


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from None
