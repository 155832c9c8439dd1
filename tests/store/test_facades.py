"""The rest of the app reaches the database only through the store's facades."""

from tests.test_layers import imports

FACADES = {"store", "audit_store", "keys"}
WITHOUT_SQL = {"records", "search.terms", "search.words"}


def test_no_other_part_imports_the_stores_insides():
    used = {".".join(name[2:-1]) for part, name in imports() if part != "store" and name[:2] == ["app", "store"]}

    assert {"store", "audit_store"} <= used <= FACADES | WITHOUT_SQL
