"""What CustomResourceDefinitions say about their kinds: scale subresources and schemas."""

from typing import NamedTuple

from msgspec import field

from restow.interpreter.builtin.kind import BuiltIn
from restow.interpreter.builtin.scaling import scalable
from restow.interpreter.operations import ApiKind
from restow.interpreter.schemas import Schema
from restow.model.meta import Meta
from restow.model.view import Tree, View


class CustomKind(NamedTuple):
    """One version of a CustomResourceDefinition."""

    scale: BuiltIn | None
    has_status: bool
    has_status_subresource: bool
    status_fields: frozenset[str]
    """The status fields that the schema declares."""
    schema: Schema


class _Scale(View):
    spec_replicas_path: str
    status_replicas_path: str = ".status.replicas"


class _Subresources(View):
    scale: _Scale | None = None
    status: Tree | None = None


class _Schema(View):
    root: Schema = field(default=Schema(), name="openAPIV3Schema")


class _Version(View):
    name: str
    subresources: _Subresources = _Subresources()
    schema: _Schema = _Schema()

    def kind(self) -> CustomKind:
        root, scale = self.schema.root, self.subresources.scale
        status = root.properties.get("status")
        fields = frozenset(status.properties if status else ())
        has_subresource = self.subresources.status is not None
        has_status = root.is_open or status is not None or has_subresource
        scaled = None
        if scale:
            scaled = scalable(scale.spec_replicas_path, scale.status_replicas_path, fields)
        return CustomKind(scaled, has_status, has_subresource, fields, root)


class _Names(View):
    kind: str


class _Spec(View):
    group: str
    names: _Names
    versions: tuple[_Version, ...] = ()


class Definition(View):
    spec: _Spec
    metadata: Meta = Meta()

    def kinds(self) -> dict[ApiKind, CustomKind]:
        group, kind = self.spec.group, self.spec.names.kind
        return {ApiKind(f"{group}/{each.name}", kind): each.kind() for each in self.spec.versions}
