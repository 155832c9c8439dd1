"""A short way to write JSON Schema. Wherever a shape is taken, it is a schema or a type that msgspec knows."""

from collections.abc import Sequence
from typing import Any

import msgspec

from app.protocol.codec import Json

COMPONENTS = "#/components/schemas/"
NULL = {"type": "null"}
JSON = "application/json"
EXAMPLE_MODEL = "accounts/fireworks/models/glm-5p3"


def described(
    reply: Json | None = None,
    body: Json | None = None,
    *,
    query: type | Json | None = None,
    required: str | None = None,
    event: str | None = None,
    text_types: Sequence[str] = (),
    example: Json | None = None,
    needs_body: bool = True,
    needs_key: bool = True,
) -> Json:
    """A route's `openapi_extra`. FastAPI cannot see these shapes, since routes read and write them with msgspec."""
    content: Json = ({JSON: {"schema": reply}} if reply else {}) | {media_type: {} for media_type in text_types}
    if event:  # OpenAPI 3.1 has no word for a stream's events; this is the one of 3.2
        content["text/event-stream"] = {"x-itemSchema": ref(event)}
    fields = fields_of(query) if isinstance(query, type) else query or {}
    operation: Json = {
        "parameters": [
            {"name": name, "in": "query", "required": name == required, "schema": _never_null(field)}
            for name, field in fields.items()
        ],
        "responses": {"200": {"content": content}},
    }
    if body:
        operation["requestBody"] = {"required": needs_body, "content": {JSON: {"schema": body, "example": example}}}
    return operation if needs_key else operation | {"security": []}


def page(entry: str) -> Json:
    return record(object=word("list"), data=array(ref(entry)), has_more=bool, first_id=str | None, last_id=str | None)


def fields_of(struct: type) -> Json:
    return dict(schema(struct)["properties"])


def schema(shape: object) -> Json:
    if isinstance(shape, dict):
        return shape
    (root,), definitions = msgspec.json.schema_components([shape], ref_template="{name}")
    return dict(portable(root, definitions))


def portable(node: Any, inline: Json) -> Any:
    """msgspec's schema with the definitions in `inline` put in place, and its patterns in JSON Schema's dialect."""
    if isinstance(node, list):
        return [portable(child, inline) for child in node]
    if not isinstance(node, dict):
        return node
    if target := inline.get(node.get("$ref", "")):  # a Struct's name and docstring are not for clients
        node = {name: value for name, value in (node | target).items() if name not in ("$ref", "title", "description")}
    if isinstance(node.get("pattern"), str):
        node = node | {"pattern": node["pattern"].replace(r"\Z", "$")}
    return {name: portable(child, inline) for name, child in node.items() if name != "discriminator"}


def ref(name: str) -> Json:
    return {"$ref": COMPONENTS + name}


def word(*choices: object) -> Json:
    return {"enum": list(choices)}


def array(shape: object, **limits: int) -> Json:
    return {"type": "array", "items": schema(shape), **limits}


def either(*shapes: object) -> Json:
    return {"anyOf": [one for shape in map(schema, shapes) for one in shape.get("anyOf", [shape])]}


def noted(shape: object, description: str) -> Json:
    return schema(shape) | {"description": description}


def record(optional: str = "", /, **members: object) -> Json:
    """An object with these members and no others. `optional` names those that may be absent."""
    return {
        "type": "object",
        "properties": {name: schema(shape) for name, shape in members.items()},
        "required": [name for name in members if name not in optional.split()],
        "additionalProperties": False,
    }


def sent(struct: type | None, required: str = "", /, *, without: str = "", **members: object) -> Json:
    """An object that is parsed as `struct` once its nulls are dropped. `members` adds fields, or narrows them."""
    base: Json = schema(struct) if struct else {"type": "object", "properties": {}}
    needed = [
        name for name in dict.fromkeys(base.get("required", []) + required.split()) if name not in without.split()
    ]
    fields = {
        name: schema(shape) for name, shape in (base["properties"] | members).items() if name not in without.split()
    }
    properties = {name: field if name in needed else _nullable(field) for name, field in fields.items()}
    return base | {"properties": properties, "required": needed}


def _nullable(field: Json) -> Json:
    notes = {name: field[name] for name in ("default", "description") if name in field}
    bare = {name: value for name, value in field.items() if name not in notes}
    return field if not bare or NULL in bare.get("anyOf", ()) else either(bare, NULL) | notes


def _never_null(field: Json) -> Json:
    choices: list[Json] = field.get("anyOf", [field])
    return next(one for one in choices if one != NULL)
