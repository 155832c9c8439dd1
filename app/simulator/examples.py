"""Builds a small instance of a JSON Schema. Patterns and formats are not followed."""

from contextlib import suppress
from typing import Any

import msgspec

from app.simulator.prompt import Json

_MAX_NODES = 2000
_MAX_LENGTH = 1000


class _Schema(msgspec.Struct, rename="camel"):
    ref: str | None = msgspec.field(default=None, name="$ref")
    const: Any = msgspec.UNSET
    enum: list[Any] = []
    any_of: list[Any] = []
    one_of: list[Any] = []
    all_of: list[Any] = []
    type: str | list[str] = []
    properties: Json = {}
    required: list[str] = []
    items: Any = True
    min_items: int = 0
    max_items: int = 1
    min_length: int = 0
    max_length: int | None = None
    minimum: float | None = None
    maximum: float | None = None
    exclusive_minimum: float | None = None
    exclusive_maximum: float | None = None


class _DeadEnd(Exception):
    """This branch is malformed, refers to itself or has grown too large."""


def example(schema: Json) -> Any:
    try:
        return _Builder(schema).build(schema, frozenset())
    except _DeadEnd, RecursionError:
        return {}


class _Builder:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._nodes_left = _MAX_NODES

    def build(self, node: object, entered: frozenset[str]) -> Any:
        schema = self._visit(node)
        if schema.ref is not None:
            if schema.ref in entered:
                raise _DeadEnd
            return self.build(self._resolve(schema.ref), entered | {schema.ref})
        if schema.const is not msgspec.UNSET:
            return schema.const
        if schema.enum:
            return schema.enum[0]
        if options := schema.any_of or schema.one_of or schema.all_of:
            for option in options:
                with suppress(_DeadEnd):
                    return self.build(option, entered)
            raise _DeadEnd
        types = [schema.type] if isinstance(schema.type, str) else schema.type
        for name in types or ["object"]:
            with suppress(_DeadEnd):
                return self._of_type(name, schema, entered)
        raise _DeadEnd

    def _visit(self, node: object) -> _Schema:
        self._nodes_left -= 1
        if self._nodes_left < 0:
            raise _DeadEnd
        try:
            return msgspec.convert({} if node is True else node, _Schema)
        except msgspec.ValidationError as error:
            raise _DeadEnd from error

    def _resolve(self, ref: str) -> object:
        node: object = self._root
        for key in ref.split("/")[1:]:
            node = node.get(key) if isinstance(node, dict) else None
        return node

    def _of_type(self, name: str, schema: _Schema, entered: frozenset[str]) -> Any:
        match name:
            case "object":
                keys = schema.required or schema.properties
                with suppress(_DeadEnd):
                    return {key: self.build(schema.properties.get(key, True), entered) for key in keys}
                if schema.required:
                    raise _DeadEnd
                return {}
            case "array":
                with suppress(_DeadEnd):
                    length = max(schema.min_items, min(schema.max_items, 1))
                    return [self.build(schema.items, entered) for _ in range(length)]
                if schema.min_items:
                    raise _DeadEnd
                return []
            case "string":
                return "simulated".ljust(min(schema.min_length, _MAX_LENGTH), ".")[: schema.max_length]
            case "integer" | "number":
                return _number(schema, integer=name == "integer")
            case "boolean":
                return True
        return None


def _number(schema: _Schema, *, integer: bool) -> float:
    low = schema.minimum if schema.exclusive_minimum is None else schema.exclusive_minimum
    high = schema.maximum if schema.exclusive_maximum is None else schema.exclusive_maximum
    if low is None:
        value = 1 if high is None else min(1, high - 1)
    else:
        value = max(1, low + 1) if high is None else (low + high) / 2
    return round(value) if integer else value
