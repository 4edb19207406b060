"""Read objects from files as people save them: JSON or YAML, several documents, Lists."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from restow.manifests.documents import documents, source_of
from restow.model.errors import InputError, Report, blaming, refuse, reporting
from restow.model.meta import Key, group_of
from restow.model.text import quoted
from restow.model.view import Json, Tree, View, decode, decode_tree

T = TypeVar("T")

SUFFIXES = (".json", ".yaml", ".yml")

_MAX_NESTED_LISTS = 10
_KIND = re.compile(r"[A-Za-z][A-Za-z0-9-]*")
_NULL = msgspec.Raw(b"null")


class _Name(View):
    name: str | None = None
    namespace: str | None = None


class _Head(View):
    """An object's identity. Null is allowed, or `decode` would parse a whole List to drop it."""

    api_version: str | None = None
    kind: str | None = None
    metadata: _Name | None = None
    items: list[msgspec.Raw] | None = None


@dataclass(frozen=True, slots=True)
class Manifest:
    """One object of a file, still as JSON, so that each reader decodes only what it needs."""

    source: str
    api_version: str
    kind: str
    namespace: str
    name: str
    raw: Json

    def __str__(self) -> str:
        return f"{self.source}: {self.kind} {Key(self.namespace, self.name)}".rstrip()

    def view(self, view: type[T]) -> T:
        with blaming(self):
            return decode(self.raw, view)

    def tree(self) -> Tree:
        """The whole object. An item of a PodList, say, gets the kind that it lacks."""
        with blaming(self):
            return {**decode_tree(self.raw), "apiVersion": self.api_version, "kind": self.kind}


def read_manifests(paths: Iterable[str | Path], bad: Report = refuse) -> list[Manifest]:
    """The objects in files, in the manifests of folders, and in standard input for `-`."""
    return list(each_manifest(paths, bad))


def each_manifest(
    paths: Iterable[str | Path], bad: Report = refuse, unread: tuple[str, ...] = ()
) -> Iterator[Manifest]:
    """Like `read_manifests`, but one object at a time. A file that is given twice is read once.

    Maps and lists under the `unread` keys, at any depth, may be left out to save time.
    """
    files: dict[Path, Path] = {}
    for path in map(Path, paths):
        in_folder = (one for one in path.glob("*") if one.suffix in SUFFIXES and one.is_file())
        for file in sorted(in_folder) if path.is_dir() else [path]:
            files.setdefault(file.resolve(), file)
    for file in files.values():
        source = source_of(file)
        for place, raw in documents(file, bad, unpack=True, unread=unread):
            yield from _objects(raw, source, place, (), bad)


def read_trees(path: str | Path, bad: Report = refuse) -> list[Any]:
    """The documents of a file that need not hold Kubernetes objects."""
    trees = []
    for place, raw in documents(path, bad):
        with reporting(bad), blaming(place):
            trees.append(decode_tree(raw))
    return trees


def read_documents(path: str | Path) -> list[Json]:
    """Each document of a file that is not empty, as JSON."""
    return [document.raw for document in documents(path)]


def _objects(
    raw: Json, source: str, place: str, around: tuple[_Head, ...], bad: Report
) -> Iterator[Manifest]:
    """Yield the objects of a document. As in kubectl, anything with `items` is a list."""
    try:
        if len(around) > _MAX_NESTED_LISTS:
            raise InputError(f"within more than {_MAX_NESTED_LISTS} lists")
        head = _head(raw, around[-1] if around else _Head())
    except InputError as error:
        bad(InputError(f"{place}: {error}"))
        return
    kind, name = head.kind or "", head.metadata or _Name()
    if head.items is None and (name.name or not kind.endswith("List")):
        yield Manifest(
            source, head.api_version or "", kind, name.namespace or "", name.name or "", raw
        )
    for index, item in enumerate(head.items or ()):
        if item != _NULL:
            yield from _objects(item, source, f"{place}: items[{index}]", (*around, head), bad)


def _head(raw: Json, around: _Head) -> _Head:
    if memoryview(raw)[0] == ord("["):
        return msgspec.structs.replace(around, items=decode(raw, list[msgspec.Raw]))
    if memoryview(raw)[0] != ord("{"):
        raise InputError("not a Kubernetes object in JSON or YAML")
    head = decode(raw, _Head)
    kind = head.kind or (around.kind or "").removesuffix("List")
    api_version = head.api_version or (around.kind != "List" and around.api_version)
    if not (kind and api_version):
        raise InputError(f"{'apiVersion' if kind else 'kind'}: missing")
    if group_of(api_version) == "kustomize.config.k8s.io":
        raise InputError("this is for kustomize; give what `kubectl kustomize` prints instead")
    if not _KIND.fullmatch(kind):
        raise InputError(f"kind: {quoted(kind)} is not the name of a kind")
    return _Head(api_version, kind, head.metadata, head.items)
