"""The scale subresources that CustomResourceDefinitions declare."""

from msgspec import field

from restow.interpreter.builtin.kind import BuiltIn
from restow.interpreter.builtin.scaling import scalable
from restow.interpreter.operations import Target
from restow.model.meta import Meta
from restow.model.view import View


class _Scale(View):
    spec_replicas_path: str
    status_replicas_path: str = ".status.replicas"


class _Subresources(View):
    scale: _Scale | None = None


class _Declared(View):
    pass


class _Status(View):
    properties: dict[str, _Declared] = {}


class _Parts(View):
    status: _Status = _Status()


class _Root(View):
    properties: _Parts = _Parts()


class _Schema(View):
    root: _Root = field(default=_Root(), name="openAPIV3Schema")


class _Version(View):
    name: str
    subresources: _Subresources = _Subresources()
    schema: _Schema = _Schema()


class _Names(View):
    kind: str


class _Spec(View):
    group: str
    names: _Names
    versions: tuple[_Version, ...] = ()


class Definition(View):
    spec: _Spec
    metadata: Meta = Meta()

    def scalable_kinds(self) -> dict[Target, BuiltIn]:
        return {
            Target(f"{self.spec.group}/{version.name}", self.spec.names.kind): scalable(
                scale.spec_replicas_path,
                scale.status_replicas_path,
                version.schema.root.properties.status.properties.keys(),
            )
            for version in self.spec.versions
            if (scale := version.subresources.scale)
        }
