"""Sends a list of ids or numbers as one value, so that a statement is prepared once and has no limit on their count."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from app.protocol.codec import encode


class _List(sa.TypeDecorator[Any]):
    impl = sa.types.NullType
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> object:
        return encode(value).decode() if dialect.name == "sqlite" else value


class _Among(FunctionElement[bool]):
    inherit_cache = True


@compiles(_Among, "sqlite")
def _in_json(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} IN (SELECT value FROM json_each({values}))"


@compiles(_Among, "postgresql")
def _in_array(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} = ANY({values})"


def is_among(column: sa.ColumnElement[Any], values: Iterable[str] | Iterable[int]) -> sa.ColumnElement[bool]:
    return _Among(column, sa.bindparam(None, list(values), _List())).as_comparison(1, 2)


def is_among_parameter(column: sa.ColumnElement[Any], name: str) -> sa.ColumnElement[bool]:
    return _Among(column, sa.bindparam(name, type_=_List())).as_comparison(1, 2)
