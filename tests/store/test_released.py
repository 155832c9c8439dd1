"""What release 0.1.0 stored still reads the same, and its chains still go upstream as the same bytes.

`released/make.py` wrote the data, and what that release answered when it was read back.
"""

import contextlib
import json
import sqlite3
from pathlib import Path

import psycopg
import pytest

from app.simulator import Reply
from tests.support.talk import sse_data

RELEASED = Path(__file__).parent / "released"
ROLES = {"shop": "api", "clinic": "api", "admin": "admin"}


def rounded(value):
    """The last digits of a total cost depend on the order in which a database adds."""
    return json.loads(json.dumps(value), parse_float=lambda digits: round(float(digits), 9))


def json_lines(text):
    return [rounded(json.loads(line)) for line in text.rstrip("\n").split("\n")]


def fixture_text(name):
    return (RELEASED / name).read_text("utf-8")


def without_added_fields(now, released):
    """`now`, less the fields that `released` lacks. Lists keep their length, so an added item is a difference."""
    if isinstance(now, dict) and isinstance(released, dict):
        return {name: without_added_fields(now[name], value) for name, value in released.items() if name in now}
    if isinstance(now, list) and isinstance(released, list) and len(now) == len(released):
        return list(map(without_added_fields, now, released))
    return now


def restore(database, dump):
    if database.is_sqlite:
        with contextlib.closing(sqlite3.connect(database.engine.url.database)) as connection:
            connection.executescript(dump)
    else:
        with psycopg.connect(database.url) as connection:
            connection.execute(dump)


def check_reads(gateway, keys, expected):
    reads = [each for each in expected if "get" in each]
    for read in reads:
        with gateway.http(keys[read["key"]]) as http:
            reply = http.get(gateway.origin + read["get"])
        assert reply.status_code == read["status"], read["get"]
        if reply.is_success:
            body = rounded(sse_data(reply.text) if "stream=true" in read["get"] else reply.json())
            assert without_added_fields(body, read["body"]) == read["body"], read["get"]
    assert len(reads) > 40


def check_calls_match_their_hashes(gateway, keys, expected):
    paths = [each["verified"] for each in expected if "verified" in each]
    with gateway.http(keys["admin"]) as http:
        assert [http.get(gateway.origin + path).json().get("verdict") for path in paths] == ["verified"] * 15


def check_export(gateway, keys):
    with gateway.http(keys["admin"]) as http:
        exported = json_lines(http.get(f"{gateway.origin}/audit/export").raise_for_status().text)
    released = json_lines(fixture_text("export.jsonl"))
    assert without_added_fields(exported, released) == released


def check_chains_go_on(gateway, keys, expected, sarvam):
    chains = [each for each in expected if "post" in each]
    sarvam.default = Reply("Next.")
    for chain in chains:
        with gateway.http(keys[chain["key"]]) as http:
            http.post("/responses", json=chain["post"]).raise_for_status()
        assert sarvam.calls[-1].raw.decode() == chain["upstream"]
    assert len(chains) == len(sarvam.calls) == 10


@pytest.mark.on_both_databases
def test_a_released_database_opens_whole(own_gateway, new_database, database_kind, sarvam):
    database = new_database(database_kind)
    restore(database, fixture_text(f"{database_kind}.sql"))
    gateway, expected = own_gateway(database=database), json_lines(fixture_text(f"{database_kind}.expected.jsonl"))
    keys = {name: f"released-{name}-key-for-tests" for name in ROLES}

    check_reads(gateway, keys, expected)
    check_calls_match_their_hashes(gateway, keys, expected)
    if database.is_sqlite:  # the export was made from this one
        check_export(gateway, keys)
    check_chains_go_on(gateway, keys, expected, sarvam)
    with gateway.http("released-revoked-key-for-tests") as revoked:
        assert revoked.get("/responses").status_code == 401


@pytest.mark.on_both_databases
def test_a_released_export_imports_whole(own_gateway, sarvam):
    gateway = own_gateway()
    imported = gateway.smriti("import", RELEASED / "export.jsonl")
    assert imported.returncode == 0, imported.stderr
    keys = {project: gateway.new_key(project, role) for project, role in ROLES.items()}
    # An export has neither the access log nor a background response's saved stream.
    expected = json_lines(fixture_text("sqlite.expected.jsonl"))
    expected = [each for each in expected if not any(part in each.get("get", "") for part in ("/log?", "stream=true"))]

    check_reads(gateway, keys, expected)
    check_calls_match_their_hashes(gateway, keys, expected)
    check_export(gateway, keys)
    check_chains_go_on(gateway, keys, expected, sarvam)


@pytest.mark.parametrize(
    ("now", "is_whole"),
    [
        ({"a": [{"b": 1, "added": 2}], "c": None, "added": 3}, True),
        ({"a": [{"b": 2}], "c": None}, False),
        ({"a": [{"b": 1}]}, False),
        ({"a": [{}], "c": None}, False),
        ({"a": [], "c": None}, False),
        ({"a": [{"b": 1}, {"b": 1}], "c": None}, False),
    ],
)
def test_the_comparison_allows_only_added_fields(now, is_whole):
    released = {"a": [{"b": 1}], "c": None}
    assert (without_added_fields(now, released) == released) is is_whole
