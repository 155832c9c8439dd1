"""Each database's full-text index, behind one interface. It maps terms to places, which number turns in time order."""

from abc import ABC, abstractmethod

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import TSQUERY

from app.store.lists import is_among
from app.store.schema import purges
from app.store.terms import EVERY_TURN, Term, condensed

Entries = dict[int, str]
"""A turn's terms, by its place."""

_MERGE_PAGES = 200  # about a tenth of a second, for which writers wait
_WORN_STRUCTURE_BYTES = 3000  # an empty level takes two
_RECENT_PLACES = 4000
_PLACES_LOCK = int.from_bytes(b"places")


class TextIndex(ABC):
    @abstractmethod
    def add(self, connection: sa.Connection, entries: Entries) -> None: ...

    @abstractmethod
    def remove(self, connection: sa.Connection, entries: Entries) -> None: ...

    @abstractmethod
    def newest(self, connection: sa.Connection, terms: list[Term], within: range, limit: int) -> list[int]:
        """The highest places that have every term."""

    @abstractmethod
    def among(self, connection: sa.Connection, terms: list[Term], places: list[int]) -> list[int]: ...

    @abstractmethod
    def lock_places(self, connection: sa.Connection) -> None:
        """Make other workers wait to choose places until this transaction ends."""

    def purge_some(self, connection: sa.Connection) -> bool:
        """Works on taking removed words out of the index's pages. True while there is more to do."""
        return False

    def clear_if_worn_out(self, connection: sa.Connection) -> bool:
        """True if the index could not take many more purges, and is now empty."""
        return False


class _Fts5(TextIndex):
    _table = sa.table("search", sa.column("rowid"), sa.column("terms"), sa.column("search"), sa.column("rank"))

    def add(self, connection: sa.Connection, entries: Entries) -> None:
        """FTS5 refuses to remove more tokens than it was given, and a call that is recorded late adds a tag. So each
        turn gives one to spare: a repeat of the term that all have."""
        statement = f"INSERT INTO search (rowid, terms) VALUES (?, ? || ' {EVERY_TURN}')"
        connection.exec_driver_sql(statement, sorted(entries.items()))

    def remove(self, connection: sa.Connection, entries: Entries) -> None:
        statement = "INSERT INTO search (search, rowid, terms) VALUES ('delete', ?, ?)"
        connection.exec_driver_sql(statement, sorted(entries.items()))
        connection.execute(purges.insert().values(started=False))

    def newest(self, connection: sa.Connection, terms: list[Term], within: range, limit: int) -> list[int]:
        place = self._table.c.rowid
        query = self._having(terms).where(place >= within.start, place < within.stop)
        return list(connection.scalars(query.order_by(place.desc()).limit(limit)))

    def among(self, connection: sa.Connection, terms: list[Term], places: list[int]) -> list[int]:
        return list(connection.scalars(self._having(terms).where(self._table.c.rowid.in_(places))))

    def lock_places(self, connection: sa.Connection) -> None:
        """A write transaction already holds the only lock there is."""

    def purge_some(self, connection: sa.Connection) -> bool:
        """A removed word stays until all segments are merged. A negative count starts that; a positive one goes on."""
        if connection.scalar(sa.select(sa.exists().where(purges.c.started))):
            if not self._merge(connection, _MERGE_PAGES):
                connection.execute(purges.delete().where(purges.c.started))
                return False
        elif connection.execute(purges.update().values(started=True)).rowcount:
            self._merge(connection, -_MERGE_PAGES)
        else:
            return False
        return True

    def clear_if_worn_out(self, connection: sa.Connection) -> bool:
        """In SQLite 3.40 each full merge can add empty levels to the index, and at 2,000 it reads as corrupt."""
        structure_bytes = connection.exec_driver_sql("SELECT length(block) FROM search_data WHERE id = 10").scalar_one()
        if structure_bytes < _WORN_STRUCTURE_BYTES:
            return False
        connection.execute(self._table.insert().values(search="delete-all"))
        return True

    def _merge(self, connection: sa.Connection, pages: int) -> bool:
        """Whether there was any work, which FTS5 tells only by the count of changed rows."""
        changes = sa.select(sa.func.total_changes())
        before: int = connection.execute(changes).scalar_one()
        connection.execute(self._table.insert().values(search="merge", rank=pages))
        after: int = connection.execute(changes).scalar_one()
        return after - before > 1

    def _having(self, terms: list[Term]) -> sa.Select[int]:
        query = " ".join(f'"{term.text}"' + "*" * term.is_prefix for term in terms)
        return sa.select(self._table.c.rowid).where(self._table.c.search.match(query))


class _Gin(TextIndex):
    _table = sa.table("search", sa.column("place", sa.BigInteger), sa.column("terms"))
    _ADD = sa.text(
        "INSERT INTO search SELECT place, array_to_tsvector(string_to_array(terms, ' ')) "
        "FROM unnest(CAST(:places AS bigint[]), CAST(:terms AS text[])) AS entries (place, terms)"
    )

    def add(self, connection: sa.Connection, entries: Entries) -> None:
        connection.execute(self._ADD, {"places": list(entries), "terms": list(map(condensed, entries.values()))})

    def remove(self, connection: sa.Connection, entries: Entries) -> None:
        connection.execute(self._table.delete().where(is_among(self._table.c.place, entries)))

    def newest(self, connection: sa.Connection, terms: list[Term], within: range, limit: int) -> list[int]:
        """Left to itself, the planner may walk the whole table for a rare word, or sort every match of a common one.

        So the recent rows are walked, which settles a common word, and the index is asked only if that falls short.
        """
        table = self._table
        in_range = (table.c.place >= within.start) & (table.c.place < within.stop)
        recent = table.select().where(in_range).order_by(table.c.place.desc()).limit(_RECENT_PLACES).subquery()
        indexed = self._having(table, terms).where(in_range).cte().prefix_with("MATERIALIZED")
        for query in (self._having(recent, terms), indexed.select()):
            places = list(connection.scalars(query.order_by(sa.desc("place")).limit(limit)))
            if len(places) == limit:
                break
        return places

    def among(self, connection: sa.Connection, terms: list[Term], places: list[int]) -> list[int]:
        chosen = self._table.select().where(is_among(self._table.c.place, places)).cte().prefix_with("MATERIALIZED")
        return list(connection.scalars(self._having(chosen, terms)))

    def lock_places(self, connection: sa.Connection) -> None:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.literal(_PLACES_LOCK, sa.BigInteger))))

    def _having(self, rows: sa.FromClause, terms: list[Term]) -> sa.Select[int]:
        # Written into the statement, so that it is planned for these words and not for words in general.
        query = sa.literal(" & ".join(f"'{term.text}'" + ":*" * term.is_prefix for term in terms), literal_execute=True)
        return sa.select(rows.c.place).where(rows.c.terms.bool_op("@@")(sa.cast(query, TSQUERY)))


_BY_DIALECT = {"sqlite": _Fts5(), "postgresql": _Gin()}


def text_index(connection: sa.Connection) -> TextIndex:
    return _BY_DIALECT[connection.dialect.name]
