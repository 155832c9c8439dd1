"""The migration report with its budgets, and the keys."""

import re

import pytest

from tests.console.support import Reader, words_of
from tests.support.talk import say
from tests.support.waiting import eventually

MARKUP = "<b>Till</b>"


@pytest.fixture
def admin(gateway):
    with Reader(gateway) as reader:
        reader.sign_in(gateway.new_key(role="admin"))
        yield reader


def test_an_admin_makes_a_key_sees_it_once_and_revokes_it(gateway, admin, project):
    fields = {"project": project.name, "label": MARKUP, "role": "api", "expires": "2099-01-01"}
    made = admin.post("/console/keys", data=admin.form() | fields)
    key = re.search(r"smriti_\w{48}", made.text)[0]
    say(gateway.client(key), "hi")

    listed = admin.get("/console/keys")
    assert (key in listed.text, MARKUP in listed.text) == (False, False)
    row = re.search(rf"{MARKUP} api {project.name} (key_\w+) ends in {key[-4:]} last used on", words_of(listed))
    assert f"Revoke {MARKUP}?" in admin.read(f"/keys/{row[1]}/revoke")
    assert gateway.http(key).get("/models").status_code == 200

    admin.post(f"/console/keys/{row[1]}/revoke", data=admin.form())
    eventually(lambda: gateway.http(key).get("/models").status_code == 401, seconds=5)


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [({"project": "two words"}, "project's name"), ({"role": "sarvam"}, "role"), ({"expires": "2020-01-01"}, "future")],
)
def test_a_mistake_is_shown_in_the_form_which_keeps_what_was_typed(admin, mistake, complaint):
    reply = admin.post("/console/keys", data=admin.form() | {"project": "p", "role": "api", "label": "Kept"} | mistake)

    assert (reply.status_code, 'value="Kept"' in reply.text) == (400, True)
    assert complaint in words_of(reply).partition("Make a key")[2].partition("Project")[0]


def test_only_an_admin_manages_keys(auditor, admin, project):
    fields = {"project": project.name, "role": "admin"}
    replies = [
        auditor.get("/console/keys"),
        auditor.post("/console/keys", data=auditor.form() | fields),
        auditor.post("/console/keys/any/revoke", data=auditor.form()),
        admin.post("/console/keys", data=auditor.form() | fields),
    ]

    assert [reply.status_code for reply in replies] == [403] * 4
    assert "Keys" not in auditor.read()


def test_the_report_shows_a_projects_own_keys_and_budgets(own_gateway):
    gateway = own_gateway(config="projects.shop.budget_inr.day = 0\nprojects.other.budget_inr.month = 77")
    for name in ("shop", "other"):
        gateway.http(gateway.new_key(name)).post("/responses", json={"model": "glm5.3", "input": "hi"})
    with Reader(gateway) as reader:
        reader.sign_in(gateway.new_key("shop", "viewer"))
        page = reader.read("/report")

    assert "shop, today Spent: calls are refused" in page
    assert "Some calls are refused" in page
    assert "Raise budget_inr under [projects.shop]" in page
    assert "other" not in page
