"""Renders the OpenAPI document as one page."""

import re
import shlex
from collections.abc import Iterator

from markupsafe import Markup, escape
lazy import jinja2

from app.api.reference.notation import EXAMPLE_MODEL, JSON
from app.protocol.codec import Json, encode

_LIMITS = {
    "minimum": "≥ {}",
    "exclusiveMinimum": "> {}",
    "maximum": "≤ {}",
    "exclusiveMaximum": "< {}",
    "maxLength": "up to {} characters",
    "maxItems": "up to {} entries",
    "maxProperties": "up to {} keys",
    "pattern": "matches {}",
    "default": "default {}",
}


def render(document: Json, origin: str) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {"prose": _prose, "type_of": _type_of, "limits": _limits, "objects": _objects}
    sections: dict[str, list[Json]] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            shown = operation | {
                "method": method.upper(),
                "path": path,
                "curl": _curl(method, origin + path, operation),
            }
            sections.setdefault(operation["tags"][0], []).append(shown)
    base_url = encode(f"{origin}/inference/v1").decode()
    return templates.get_template("page.html").render(document, sections=sections, url=base_url, model=EXAMPLE_MODEL)


def _curl(method: str, url: str, operation: Json) -> str | None:
    """None for a request that needs an id or a value of the reader's own."""
    key = '-H "Authorization: Bearer $SMRITI_KEY"'
    is_json = JSON in operation["responses"].get("200", {}).get("content", {})
    if method == "get" and is_json and not any(each.get("required") for each in operation.get("parameters", ())):
        return f"curl {shlex.quote(url)} {key}"
    if not (example := "requestBody" in operation and operation["requestBody"]["content"][JSON].get("example")):
        return None
    headers = f'{key} -H "Content-Type: {JSON}"'
    return f"curl {shlex.quote(url)} \\\n  {headers} \\\n  -d {shlex.quote(encode(example).decode())}"


def _prose(text: str) -> Markup:
    return Markup(re.sub("`(.+?)`", r"<code>\1</code>", str(escape(text))))


def _type_of(schema: Json) -> Markup:
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return Markup('<a href="#{0}">{0}</a>').format(name)
    if "anyOf" in schema:
        return Markup(" | ").join(dict.fromkeys(map(_type_of, schema["anyOf"])))
    if "enum" in schema:
        return Markup(" | ").join(encode(choice).decode() for choice in schema["enum"])
    if "items" in schema:
        return Markup("[{}]").format(_type_of(schema["items"]))
    return escape(schema.get("type", "any"))


def _limits(schema: Json) -> str:
    return ", ".join(
        wording.format(one[name] if name == "pattern" else encode(one[name]).decode())
        for one in (*schema.get("anyOf", ()), schema)
        for name, wording in _LIMITS.items()
        if one.get(name) not in (None, "", [], {})
    )


def _objects(schema: Json) -> Iterator[Json]:
    """The objects that are spelled out in a schema, so that each needs a table."""
    if schema.get("properties"):
        yield schema
    for child in schema.get("anyOf") or ([schema["items"]] if "items" in schema else ()):
        yield from _objects(child)
