"""SQLite's and PostgreSQL's full-text indexes. Each maps terms to the doc ids of turns, with the same methods."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import TSQUERY

from app.store.audit.tables import purges
from app.store.db.dialects import is_among
from app.store.search.terms import EVERY_TURN, Term, condensed

Entries = dict[int, str]
"""A turn's terms, by its doc id."""

_MERGE_PAGES = 200  # about a tenth of a second, for which writers wait
_MAX_STRUCTURE_BYTES = 3000  # of FTS5's structure record, in which an empty level takes two bytes
_RECENT_DOC_IDS = 4000


class Fts5Index:
    _table = sa.table("search", sa.column("rowid"), sa.column("terms"), sa.column("search"), sa.column("rank"))

    def add(self, connection: sa.Connection, entries: Entries) -> None:
        """FTS5 refuses to remove more tokens than it was given, and a call that is recorded late adds a tag. So each
        turn is added with one spare token, a second EVERY_TURN."""
        statement = f"INSERT INTO search (rowid, terms) VALUES (?, ? || ' {EVERY_TURN}')"
        connection.exec_driver_sql(statement, sorted(entries.items()))

    def remove(self, connection: sa.Connection, entries: Entries) -> None:
        statement = "INSERT INTO search (search, rowid, terms) VALUES ('delete', ?, ?)"
        connection.exec_driver_sql(statement, sorted(entries.items()))
        connection.execute(purges.insert().values(started=False))

    def newest(self, connection: sa.Connection, terms: list[Term], within: range, limit: int) -> list[int]:
        """The highest doc ids that have every term."""
        doc_id = self._table.c.rowid
        query = self._having(terms).where(doc_id >= within.start, doc_id < within.stop)
        return list(connection.scalars(query.order_by(doc_id.desc()).limit(limit)))

    def among(self, connection: sa.Connection, terms: list[Term], doc_ids: list[int]) -> list[int]:
        doc_id = self._table.c.rowid
        chosen: sa.ColumnElement[bool] = doc_id.in_(doc_ids)
        if any(term.is_prefix for term in terms):  # FTS5 would expand a prefix anew for each doc id that it is given
            chosen = doc_id.between(min(doc_ids), max(doc_ids)) & is_among(doc_id + sa.literal_column("0"), doc_ids)
        return list(connection.scalars(self._having(terms).where(chosen)))

    def purge_some(self, connection: sa.Connection) -> bool:
        """One step of merging all segments, which drops removed words from the pages. True while there is more."""
        if connection.scalar(sa.select(sa.exists().where(purges.c.started))):
            if not self._merge(connection, _MERGE_PAGES):
                connection.execute(purges.delete().where(purges.c.started))
                return False
        elif connection.execute(purges.update().values(started=True)).rowcount:
            self._merge(connection, -_MERGE_PAGES)
        else:
            return False
        return True

    def clear_if_too_deep(self, connection: sa.Connection) -> bool:
        """In SQLite 3.40 each full merge can add empty levels to the index, and at 2,000 it reads as corrupt."""
        structure_bytes = connection.exec_driver_sql("SELECT length(block) FROM search_data WHERE id = 10").scalar_one()
        if structure_bytes < _MAX_STRUCTURE_BYTES:
            return False
        connection.execute(self._table.insert().values(search="delete-all"))
        return True

    def _merge(self, connection: sa.Connection, pages: int) -> bool:
        """Negative `pages` starts a merge, and positive continues it. False if there was nothing left to merge."""
        changes = sa.select(sa.func.total_changes())
        before: int = connection.execute(changes).scalar_one()
        connection.execute(self._table.insert().values(search="merge", rank=pages))
        after: int = connection.execute(changes).scalar_one()
        return after - before > 1  # FTS5 reports its work only by the count of changed rows

    def _having(self, terms: list[Term]) -> sa.Select[int]:
        query = " ".join(f'"{term.text}"' + "*" * term.is_prefix for term in terms)
        return sa.select(self._table.c.rowid).where(self._table.c.search.match(query))


class GinIndex:
    _table = sa.table("search", sa.Column("place", sa.BigInteger, key="doc_id"), sa.column("terms"))
    _ADD = sa.text(
        "INSERT INTO search SELECT doc_id, array_to_tsvector(string_to_array(terms, ' ')) "
        "FROM unnest(CAST(:doc_ids AS bigint[]), CAST(:terms AS text[])) AS entries (doc_id, terms)"
    )

    def add(self, connection: sa.Connection, entries: Entries) -> None:
        connection.execute(self._ADD, {"doc_ids": list(entries), "terms": list(map(condensed, entries.values()))})

    def remove(self, connection: sa.Connection, entries: Entries) -> None:
        connection.execute(self._table.delete().where(is_among(self._table.c.doc_id, entries)))

    def newest(self, connection: sa.Connection, terms: list[Term], within: range, limit: int) -> list[int]:
        """Left to itself, the planner may walk the whole table for a rare word, or sort every match of a common one.

        So the recent rows are walked, which settles a common word, and the index is asked only if that falls short.
        """
        table = self._table
        in_range = (table.c.doc_id >= within.start) & (table.c.doc_id < within.stop)
        recent = table.select().where(in_range).order_by(table.c.doc_id.desc()).limit(_RECENT_DOC_IDS).subquery()
        indexed = self._having(table, terms).where(in_range).cte().prefix_with("MATERIALIZED")
        for query in (self._having(recent, terms), indexed.select()):
            doc_ids = list(connection.scalars(query.order_by(query.selected_columns.doc_id.desc()).limit(limit)))
            if len(doc_ids) == limit:
                break
        return doc_ids

    def among(self, connection: sa.Connection, terms: list[Term], doc_ids: list[int]) -> list[int]:
        chosen = self._table.select().where(is_among(self._table.c.doc_id, doc_ids)).cte().prefix_with("MATERIALIZED")
        return list(connection.scalars(self._having(chosen, terms)))

    def _having(self, rows: sa.FromClause, terms: list[Term]) -> sa.Select[int]:
        # Written into the statement, so that it is planned for these words and not for words in general.
        query = sa.literal(" & ".join(f"'{term.text}'" + ":*" * term.is_prefix for term in terms), literal_execute=True)
        return sa.select(rows.c.doc_id).where(rows.c.terms.bool_op("@@")(sa.cast(query, TSQUERY)))


def text_index(connection: sa.Connection) -> Fts5Index | GinIndex:
    return Fts5Index() if connection.dialect.name == "sqlite" else GinIndex()
