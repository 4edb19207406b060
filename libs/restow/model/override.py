"""An OverridePolicy or a ClusterOverridePolicy, with every field."""

from typing import Any, Literal

from msgspec import UNSET

from restow.model.placement import ClusterAffinity
from restow.model.policy import AnyPolicy, ResourceSelector
from restow.model.view import View

Operator = Literal["add", "remove", "replace"]


class ImagePredicate(View):
    path: str


class ImageOverrider(View):
    component: Literal["Registry", "Repository", "Tag"]
    operator: Operator
    value: str = ""
    predicate: ImagePredicate | None = None


class WordsOverrider(View):
    container_name: str
    operator: Literal["add", "remove"]
    value: tuple[str, ...] = ()


class EntriesOverrider(View):
    operator: Operator
    value: dict[str, str] = {}


class PlaintextOverrider(View):
    path: str
    operator: Operator
    value: Any = UNSET


class DocumentEdit(View):
    sub_path: str
    operator: Operator
    value: Any = UNSET


class FieldOverrider(View):
    field_path: str
    json: tuple[DocumentEdit, ...] = ()
    yaml: tuple[DocumentEdit, ...] = ()


class Overriders(View):
    image_overrider: tuple[ImageOverrider, ...] = ()
    command_overrider: tuple[WordsOverrider, ...] = ()
    args_overrider: tuple[WordsOverrider, ...] = ()
    labels_overrider: tuple[EntriesOverrider, ...] = ()
    annotations_overrider: tuple[EntriesOverrider, ...] = ()
    field_overrider: tuple[FieldOverrider, ...] = ()
    plaintext: tuple[PlaintextOverrider, ...] = ()

    @property
    def changes(self) -> int:
        within = sum(len(each.json) + len(each.yaml) for each in self.field_overrider)
        return within + sum(len(getattr(self, name)) for name in self.__struct_fields__)


class OverrideRule(View):
    target_cluster: ClusterAffinity = ClusterAffinity()
    overriders: Overriders = Overriders()


class OverrideSpec(OverrideRule):
    """In Karmada's older form, the spec has the fields of a single rule and no `overrideRules`."""

    resource_selectors: tuple[ResourceSelector, ...] = ()
    override_rules: tuple[OverrideRule, ...] = ()


class OverridePolicy(AnyPolicy):
    spec: OverrideSpec = OverrideSpec()

    @property
    def rules(self) -> tuple[OverrideRule, ...]:
        return self.spec.override_rules or (self.spec,)
