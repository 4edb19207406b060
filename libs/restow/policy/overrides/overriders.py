"""Apply each kind of overrider (image, command, labels, field, plaintext) to a resource."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import UNSET

from restow.model.errors import InputError, blaming, quoted
from restow.model.policy import (
    EntriesOverrider,
    FieldOverrider,
    ImageOverrider,
    Overriders,
    PlaintextOverrider,
    WordsOverrider,
)
from restow.model.view import Tree
from restow.policy.overrides.budget import WorkLimit
from restow.policy.overrides.editing import Draft
from restow.policy.overrides.parsing import parse
from restow.policy.overrides.pointers import edit, look_up
from restow.policy.overrides.splicing import spliced

_VERSION = re.compile(r"(\w[\w.-]{0,127})?(@?[a-z0-9]+:[0-9a-fA-F]{32,})?", re.ASCII)
_DIGEST = re.compile(r"[a-z0-9]+:[0-9a-fA-F]{32,}")
_CONTAINERS = {
    "Pod": "/spec/containers",
    **dict.fromkeys(
        ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job"),
        "/spec/template/spec/containers",
    ),
}
_BYTE_ORDER_MARK = "\ufeff"
_STEPS_PER_CHANGE = 5


def override_image(image: str, overrider: ImageOverrider) -> str:
    parts = _split(image)
    before = parts[overrider.component] if overrider.operator == "add" else ""
    parts[overrider.component] = "" if overrider.operator == "remove" else before + overrider.value
    name = "/".join(filter(None, (parts["Registry"], parts["Repository"])))
    version = parts["Tag"]
    if not _VERSION.fullmatch(version):
        raise InputError(f"{quoted(version)} is neither a tag nor a digest")
    return f"{name}{'@' if _DIGEST.fullmatch(version) else ':'}{version}" if version else name


def _split(image: str) -> dict[str, str]:
    """Split an image reference. Tag includes the digest, so a change of registry keeps it."""
    name, _, digest = image.partition("@")
    host, slash, rest = name.partition("/")
    if not (slash and ("." in host or ":" in host or host == "localhost")):
        host, rest = "", name
    repository, _, tag = rest.partition(":")
    version = "@".join(filter(None, (tag, digest)))
    return {"Registry": host, "Repository": repository, "Tag": version}


class OpenDocument:
    """A placeholder for a string field that is being edited, so that it is parsed only once."""

    def __init__(self, text: str, is_json: bool, budget: WorkLimit) -> None:
        self._mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
        self._budget = budget
        self.draft = Draft(parse(text.removeprefix(self._mark), is_json, budget), budget)

    def text(self) -> str:
        return self._mark + spliced(self.draft, self._budget)


def apply_overriders(tree: Tree, overriders: Overriders, budget: WorkLimit) -> None:
    """Edit `tree` in place. Each string that a fieldOverrider edits becomes an OpenDocument."""
    budget.spend(_STEPS_PER_CHANGE * overriders.changes)
    with blaming("imageOverrider"):
        for image in overriders.image_overrider:
            _images(tree, image, budget)
    for field, words in (
        ("command", overriders.command_overrider),
        ("args", overriders.args_overrider),
    ):
        with blaming(f"{field}Overrider"):
            for change in words:
                _words(tree, field, change, budget)
    for field, entries in (
        ("labels", overriders.labels_overrider),
        ("annotations", overriders.annotations_overrider),
    ):
        for entry in entries:
            budget.spend(len(entry.value))
            _entries(tree["metadata"], field, entry)
    with blaming("fieldOverrider"):
        for document in overriders.field_overrider:
            _document(tree, document, budget)
    with blaming("plaintext"):
        for patch in overriders.plaintext:
            _patch(tree, patch, budget)


def _containers(tree: Tree, budget: WorkLimit) -> Iterator[tuple[str, Tree]]:
    """Yield the containers, for the same kinds as Karmada, so that a policy acts alike on both."""
    if path := _CONTAINERS.get(tree["kind"]):
        try:
            containers = look_up(tree, path)
        except InputError:
            return
        for index, container in enumerate(containers if isinstance(containers, list) else ()):
            budget.spend(1)
            if isinstance(container, dict):
                yield f"{path}/{index}", container


def _string(value: Any, path: str) -> str:
    if isinstance(value, OpenDocument):
        return value.text()
    if not isinstance(value, str):
        raise InputError(f"{quoted(path)} is not a string")
    return value


def _images(tree: Tree, overrider: ImageOverrider, budget: WorkLimit) -> None:
    everywhere = (f"{path}/image" for path, _ in _containers(tree, budget))
    for path in [overrider.predicate.path] if overrider.predicate else everywhere:
        image = _string(look_up(tree, path), path)
        # Each container gets the new text, so a long one must cost more than one copy of it.
        budget.spend(_STEPS_PER_CHANGE + (len(image) + len(overrider.value)) // 16)
        edit(tree, "replace", path, override_image(image, overrider))


def _words(tree: Tree, field: str, overrider: WordsOverrider, budget: WorkLimit) -> None:
    for path, container in _containers(tree, budget):
        if container.get("name") != overrider.container_name:
            continue
        if not isinstance(words := container.get(field) or [], list):
            raise InputError(f"{quoted(f'{path}/{field}')} is not a list")
        budget.spend(len(words) + len(overrider.value) + sum(map(len, overrider.value)) // 16)
        if overrider.operator == "add" and overrider.value:
            container[field] = [*words, *overrider.value]
        elif words:
            unwanted = set(overrider.value)
            container[field] = [w for w in words if not (isinstance(w, str) and w in unwanted)]


def _entries(metadata: Tree, field: str, overrider: EntriesOverrider) -> None:
    entries = metadata.get(field) or {}
    for key, value in overrider.value.items():
        if overrider.operator == "remove":
            entries.pop(key, None)
        elif overrider.operator == "add" or key in entries:
            entries[key], metadata[field] = value, entries


def _document(tree: Tree, overrider: FieldOverrider, budget: WorkLimit) -> None:
    path, is_json = overrider.field_path, not overrider.yaml
    document = look_up(tree, path)
    if not (isinstance(document, OpenDocument) and document.draft.parsed.is_json == is_json):
        text = _string(document, path)
        if not (overrider.yaml or overrider.json):
            return
        with blaming(quoted(path)):
            document = OpenDocument(text, is_json, budget)
        edit(tree, "replace", path, document)
    with blaming(quoted(path)):
        for change in overrider.yaml or overrider.json:
            document.draft.edit(change.operator, change.sub_path, change.value)


def _patch(tree: Tree, patch: PlaintextOverrider, budget: WorkLimit) -> None:
    if not patch.path:
        raise InputError("path: missing")
    if (value := patch.value) is not UNSET:
        encoded = msgspec.json.encode(value)
        budget.spend(len(encoded) // 100)
        value = msgspec.json.decode(encoded)  # a later edit must not reach into the policy
    edit(tree, patch.operator, patch.path, value)
