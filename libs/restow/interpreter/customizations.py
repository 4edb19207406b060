"""ResourceInterpreterCustomizations: the Lua scripts that interpret a kind."""

from typing import NamedTuple

from restow.interpreter.declarations import Declarations, read_declarations
from restow.interpreter.operations import Operation, Target
from restow.model.meta import Object
from restow.model.view import View

API_VERSION = "config.karmada.io/v1alpha1"
KIND = "ResourceInterpreterCustomization"

FIELDS = {
    "replicaResource": Operation.REPLICAS,
    "componentResource": Operation.COMPONENTS,
    "replicaRevision": Operation.REVISE,
    "retention": Operation.RETAIN,
    "statusReflection": Operation.REFLECT,
    "statusAggregation": Operation.AGGREGATE,
    "healthInterpretation": Operation.HEALTH,
    "dependencyInterpretation": Operation.DEPENDENCIES,
}


class Script(NamedTuple):
    customization: str
    operation: Operation
    source: str


class _Target(View):
    api_version: str
    kind: str


class _Rule(View):
    lua_script: str = ""


class _Spec(View):
    target: _Target
    customizations: dict[str, _Rule] = {}


class Customization(Object, kw_only=True):
    spec: _Spec

    @property
    def target(self) -> Target:
        return Target(self.spec.target.api_version, self.spec.target.kind)

    @property
    def declarations(self) -> Declarations:
        return read_declarations(self.metadata.annotations)

    @property
    def scripts(self) -> list[Script]:
        sources = {
            FIELDS[field]: rule.lua_script
            for field, rule in self.spec.customizations.items()
            if field in FIELDS and rule.lua_script
        }
        sources |= self.declarations.scripts
        return [Script(self.metadata.name, *each) for each in sources.items()]
