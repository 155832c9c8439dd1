"""One person's data in the console: their page, its exports, erasure with its receipt, and the access log."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.console.support import words_of
from tests.support.talk import say
from tests.support.waiting import eventually


@pytest.fixture
def shared_thread(client):
    """Two users branch from one opener, and only Asha's first turn names her."""
    opener = say(client, "the opener", instructions="the app's prompt")
    say(client, "12 Lake Road", say(client, "from asha", opener, user="asha"), instructions="the app's prompt")
    say(client, "call 98450", opener, user="ravi")
    return opener.id


@pytest.mark.on_both_databases
def test_a_users_page_exports_and_erases_exactly_their_turns(auditor, shared_thread):
    page = auditor.get("/console/user", params={"user": "asha"})
    assert "Theirs from asha 2 turns asha" in words_of(page)
    for form in ("Markdown", "CSV", "JSONL"):
        export = auditor.follow(page, f">{form}<")
        assert [words in export.text for words in ("Lake Road", "98450", "the opener")] == [True, False, False]
        assert "-user-asha-" in export.headers["content-disposition"]
    assert "98450" in auditor.follow(page, "the whole threads").text

    preview = auditor.follow(page, "Erase…")
    assert all(words in words_of(preview) for words in ("Goes from asha 2 turns", "Stays the opener 2 turns ravi"))
    assert "ravi 1 with no user" in words_of(preview)
    receipt = auditor.post(preview.url, data=auditor.form("/erase", user="asha"), follow_redirects=True)

    assert "Erased 2 turns in 1 thread." in words_of(receipt)
    assert "asha" not in receipt.text + str(receipt.url)
    assert "Nothing is stored of this user" in auditor.read("/user", user="asha")
    assert "Nothing matches" in auditor.read(q="Lake")
    assert "call 98450" in auditor.read(f"/threads/{shared_thread}")


@pytest.mark.on_both_databases
def test_a_form_that_is_sent_many_times_makes_one_receipt_and_leaves_no_empty_thread(auditor, project):
    project.store(*(["hello"] for _ in range(450)), user="asha")
    form = auditor.form("/erase", user="asha")

    def send(_):
        return auditor.post("/console/erase?user=asha", data=form).headers["location"]

    with ThreadPoolExecutor(2) as threads:
        [receipt] = set(threads.map(send, range(3)))

    assert "Erased 450 turns in 450 threads." in words_of(auditor.get(receipt))
    assert "erase: 1 " in auditor.read("/access")
    assert "No conversations yet" in auditor.read()


def test_the_log_says_who_touched_one_users_data_even_after_erasure(gateway, auditor, project, shared_thread):
    gateway.database.sql("UPDATE keys SET label = 'Meera' WHERE project = :name AND role = 'audit'", name=project.name)
    auditor.read()
    auditor.get("/console/export", params={"format": "csv", "user": "ravi"})
    auditor.get("/console/export", params={"format": "markdown", "user": "asha"})
    eventually(lambda: "export Meera markdown: by user asha" in auditor.read("/access", user="asha"))
    auditor.post("/console/erase?user=asha", data=auditor.form())

    def actions(**query):
        """Meera's alone, since the log also shows what other tests' admins did in every project."""
        rows = auditor.get("/console/access", params=query).text.split("<tr")
        return re.findall(r'<td><span class="badge \w*">(.*?)<', "".join(row for row in rows if "Meera" in row))

    assert actions(user="asha") == ["erase", "export"]
    assert actions() == ["erase", "export", "export", "sign in"]
    assert actions(action="list") == ["list", "list"]
    assert actions(key="sarvam", user="asha") == actions(until="2020-01-01") == []
    assert "export: 2" in auditor.read("/access")


def test_a_viewer_is_offered_no_export_or_erasure_and_gets_none(stranger, project, shared_thread):
    stranger.sign_in(project.key("viewer"))
    for address in ("", "/user?user=asha", f"/threads/{shared_thread}", f"/turns/{shared_thread}"):
        page = stranger.get(f"/console{address}")
        assert (page.status_code, re.findall("/console/(?:export|erase)", page.text)) == (200, [])

    assert stranger.get("/console/export?format=csv").status_code == 403
    assert stranger.post("/console/erase?user=asha", data=stranger.form()).status_code == 403


def test_a_name_in_the_search_field_leads_to_that_user(auditor, shared_thread):
    found = eventually(lambda: "A user has" in (page := auditor.get("/console", params={"q": "ravi"})).text and page)

    assert "Theirs call 98450" in words_of(auditor.follow(found, "all of their data"))
    assert "A user has" not in auditor.read(q="Lake")
