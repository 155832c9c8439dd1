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


class _AmongPairs(FunctionElement[bool]):
    inherit_cache = True


@compiles(_AmongPairs, "sqlite")
def _pairs_in_json(element: _AmongPairs, compiler: SQLCompiler, **options: Any) -> str:
    first, second, firsts, seconds = element.clauses
    return " AND ".join(compiler.process(_Among(*each), **options) for each in ((first, firsts), (second, seconds)))


@compiles(_AmongPairs, "postgresql")
def _pairs_in_arrays(element: _AmongPairs, compiler: SQLCompiler, **options: Any) -> str:
    """Given two separate lists, PostgreSQL would read every turn of a project that its statistics do not know yet."""
    first, second, firsts, seconds = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({first}, {second}) IN (SELECT * FROM unnest({firsts}::text[], {seconds}::text[]))"


def has_key(id_column: sa.Column[str], keys: Iterable[tuple[str, str]] = ()) -> sa.ColumnElement[bool]:
    """The rows with these projects and ids. No two projects share an id.

    A statement that is built once leaves `keys` out, and is run with the parameters `projects` and `ids`.
    """
    pairs = list(keys)
    projects = sa.bindparam("projects", [project for project, _ in pairs], _List())
    ids = sa.bindparam("ids", [each for _, each in pairs], _List())
    return _AmongPairs(id_column.table.c.project, id_column, projects, ids).as_comparison(2, 4)


def is_in_project(id_column: sa.Column[str], project: str, ids: Iterable[str]) -> sa.ColumnElement[bool]:
    return has_key(id_column, [(project, each) for each in ids])


def is_among(column: sa.ColumnElement[Any], values: Iterable[str] | Iterable[int]) -> sa.ColumnElement[bool]:
    return _Among(column, sa.bindparam(None, list(values), _List())).as_comparison(1, 2)
