"""A CustomResourceDefinition's schema, and the defaults that an API server takes from it."""

from typing import Any

from msgspec import field

from restow.interpreter.fields import copied
from restow.model.view import View


class Schema(View):
    properties: dict[str, "Schema"] = {}
    items: "Schema | None" = None
    additional_properties: "Schema | bool" = False
    required: tuple[str, ...] = ()
    default: Any = None
    nullable: bool = False
    is_open: bool = field(default=False, name="x-kubernetes-preserve-unknown-fields")


def defaulted(value: Any, schema: Schema) -> Any:
    """A field gets its default if its parent is there. A null counts as absent, unless allowed."""
    if value is None and not schema.nullable:
        value = copied(schema.default)
    if isinstance(value, list) and schema.items:
        return [defaulted(item, schema.items) for item in value]
    if not isinstance(value, dict):
        return value
    result = {
        name: copied(inner.default)
        for name, inner in schema.properties.items()
        if inner.default is not None and name not in value
    }
    result = value | result
    for name, item in list(result.items()):
        if isinstance(inner := schema.properties.get(name, schema.additional_properties), Schema):
            result[name] = defaulted(item, inner)
            if result[name] is None and not inner.nullable:
                del result[name]
    return result
