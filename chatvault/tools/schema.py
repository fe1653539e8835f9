"""Flat JSON Schemas for argument structs: no `$ref`, no `anyOf` and a type everywhere, as every client accepts."""

from functools import cache
from typing import Any

from msgspec import NODEFAULT, Struct, inspect

Schema = dict[str, Any]


@cache
def schema_of(arguments: type[Struct]) -> Schema:
    return _schema(inspect.type_info(arguments))


def _schema(kind: inspect.Type) -> Schema:
    match kind:
        case inspect.Metadata():
            return _schema(kind.type) | (kind.extra_json_schema or {})
        case inspect.UnionType():
            (only,) = (member for member in kind.types if not isinstance(member, inspect.NoneType))
            return _schema(only)
        case inspect.StructType():
            required = [field.encode_name for field in kind.fields if field.required]
            # A struct's own fields come after those it inherits, but the required ones should be read first.
            fields = sorted(kind.fields, key=lambda field: not field.required)
            schema = {"type": "object", "properties": {field.encode_name: _field(field) for field in fields}}
            return schema | ({"required": required} if required else {})
        case inspect.ListType():
            return {"type": "array", "items": _schema(kind.item_type)}
        case inspect.LiteralType():
            return {"type": "string", "enum": list(kind.values)}
        case inspect.IntType():
            bounds = {"minimum": kind.ge, "maximum": kind.le}
            return {"type": "integer"} | {name: bound for name, bound in bounds.items() if bound is not None}
        case inspect.StrType():
            return {"type": "string"}
        case inspect.BoolType():
            return {"type": "boolean"}
    raise TypeError(f"{kind} has no flat schema")


def _field(field: inspect.Field) -> Schema:
    says_something = field.default is not NODEFAULT and field.default
    return _schema(field.type) | ({"default": field.default} if says_something else {})


def in_words(schema: Schema) -> str:
    """What a property expects, as it would stand after "expected"."""
    if "enum" in schema:
        return "one of " + ", ".join(schema["enum"])
    if "maximum" in schema:
        return f"an integer from {schema['minimum']} to {schema['maximum']}"
    if "minimum" in schema:
        return f"an integer of at least {schema['minimum']}"
    return {"string": "a string", "boolean": "true or false", "integer": "an integer", "array": "an array"}[
        schema["type"]
    ]
