import uuid

import httpx
import pytest

from app.store.keys import digest_of
from tests.support.waiting import eventually


class Auditor:
    """The audit API, as one key sees it."""

    def __init__(self, gateway, key):
        headers = {"authorization": f"Bearer {key}"}
        self.http = httpx.Client(base_url=f"{gateway.origin}/audit", headers=headers, timeout=30, verify=False)
        self._database = gateway.database

    def get(self, path, **query):
        return self.http.get(path, params=query).raise_for_status().json()

    def found(self, words="", **filters):
        self.wait_for_index()
        return [hit["turn_id"] for hit in self.get("/search", q=words, **filters)["data"]]

    def erase(self, dry_run=False, **selection):
        erased = self.http.post("/erase", json=selection | {"dry_run": dry_run}).raise_for_status().json()
        return erased["turns"], erased["threads"]

    def export(self, **query):
        return self.http.get("/export", params=query).raise_for_status().content

    def wait_for_index(self):
        waiting = "SELECT 1 FROM turns WHERE place IS NULL AND lease_until IS NULL AND status != 'erased'"
        eventually(lambda: not self._database.sql(waiting))


def auditor_of(gateway, project, role="audit"):
    key = gateway.new_key(project)
    gateway.database.sql("UPDATE keys SET role = :role WHERE digest = :digest", role=role, digest=digest_of(key))
    return Auditor(gateway, key)


@pytest.fixture
def key(gateway, project):
    return gateway.new_key(project)


@pytest.fixture
def auditor(gateway, project):
    return auditor_of(gateway, project)


@pytest.fixture
def marker():
    return f"marker{uuid.uuid4().hex}"
