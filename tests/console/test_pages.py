"""What each page shows, read over plain HTTP."""

import html
import re

import pytest

from app.simulator import Reply, ToolCall
from tests.console.support import Project, words_of
from tests.support.talk import IMAGE, VISION_MODEL, WEATHER, output_for, say
from tests.support.waiting import eventually

MISSING = "resp_" + "0" * 32


def test_an_empty_project_says_what_to_do(auditor):
    assert "No conversations yet" in auditor.read()
    assert "Nothing matches" in auditor.read(q="anything")
    assert "No threads match" in auditor.read(user="nobody")
    assert "No calls in this period" in auditor.read("/usage")
    assert "Nothing to erase" in auditor.read("/erase", user="nobody")


def test_filters_narrow_the_list(auditor, client):
    say(client, "gold question", user="asha", metadata={"plan": "gold"})
    say(client, "plain question", model=VISION_MODEL)
    eventually(lambda: "plain question" in auditor.read(model=VISION_MODEL))

    for query in ({"user": "asha"}, {"metadata": "plan = gold"}, {"model": "glm5.3", "until": "9999-12-31"}):
        assert re.findall(r"(\w+) question", auditor.read(**query)) == ["gold"]
    assert "No threads match" in auditor.read(status="failed")


def test_paging_keeps_the_filters_and_misses_nothing(auditor, client):
    say(client, "thread-99")
    for number in range(27):
        say(client, f"thread-{number}", user="asha")
    eventually(lambda: "thread-26" in auditor.read(user="asha"))
    first = auditor.get("/console", params={"user": "asha"})
    second = auditor.get(html.unescape(re.search(r'rel="next" href="(.*?)"', first.text)[1]))

    assert sorted(map(int, re.findall(r"thread-(\d+)", first.text + second.text))) == list(range(27))
    assert 'rel="next"' not in second.text


def test_a_pasted_id_opens_its_turn(auditor, client):
    second = say(client, "second", say(client, "first"))
    reply = auditor.get("/console", params={"q": f" {second.id} "}, follow_redirects=True)

    assert (reply.url.fragment, f'id="{second.id}"' in reply.text) == (second.id, True)


def test_a_transcript_shows_tools_failures_and_gaps(auditor, client, sarvam):
    sarvam.script(Reply(calls=[ToolCall("weather", '{"city":"पुणे"}', "c1")]), Reply("Hot."), Reply("Secret."))
    sarvam.script(Reply("one two three four", fail_after=1))
    asked = say(client, "Weather?", tools=[WEATHER], instructions="Be brief.")
    erased = say(client, "private words", say(client, [output_for("c1", "41 degrees")], asked))
    say(client, "More", erased, stream=True)
    client.responses.delete(erased.id)
    page = auditor.read(f"/threads/{asked.id}")

    for words in ("Be brief.", 'Tool call weather {"city": "पुणे"}', "Tool result weather 41 degrees", "server_error"):
        assert words in page
    assert ("This turn was erased" in page, "private" in page, "Secret" in page) == (True, False, False)


def test_only_raster_images_are_drawn(auditor, client):
    images = [{"type": "input_image", "image_url": url} for url in (IMAGE, "data:image/svg+xml;base64,PHN2Zy8+")]
    conversation = client.conversations.create(items=[{"role": "user", "content": images}])
    reply = auditor.get(f"/console/threads/{conversation.id}")

    assert re.findall(r'src="(data:.*?)"', reply.text) == [IMAGE]
    assert "This image is not shown here" in reply.text


@pytest.mark.on_both_databases
def test_a_turn_shows_its_call_and_says_when_the_request_differs(gateway, auditor, client, sarvam):
    response = say(client, "second words", say(client, "first words"), reasoning={"effort": "medium"})
    page = auditor.read(f"/turns/{response.id}")

    for words in (sarvam.calls[-1].request_id, "reasoning.effort=high", "Matches the stored hash", '"first words"'):
        assert words in page
    gateway.database.sql("UPDATE calls SET body_hash = :other WHERE reply_id = :id", other=b"0" * 32, id=response.id)
    assert "Differs from what was sent" in auditor.read(f"/turns/{response.id}")


def test_usage_is_in_rupees(auditor, client, sarvam, project):
    sarvam.script(Reply("Hello", usage={"input_tokens": 1_000_000, "output_tokens": 100_000}))
    say(client, "Hello")
    eventually(lambda: "By model" in auditor.read("/usage"))
    page = auditor.read("/usage")

    assert "glm5.3 ₹165.00 1 10,00,000 0 1,00,000" in page
    assert f"{project.name} ₹165.00" in page


def test_an_export_is_a_download_and_is_logged(auditor, client):
    response = say(client, "exported words")
    for form in ("jsonl", "csv", "markdown"):
        reply = auditor.get("/console/export", params={"format": form, "thread": response.id})

        assert "exported words" in reply.text
        assert reply.headers["content-disposition"].startswith("attachment")
    log = auditor.read("/access")
    assert (response.id in log, "exported words" in log) == (True, False)


def test_erasing_a_user_spares_the_others(auditor, client):
    say(client, "from asha", user="asha")
    say(client, "from ravi", user="ravi")
    eventually(lambda: "1 turn in 1 thread" in auditor.read("/erase", user="asha"))
    assert "from asha" in auditor.read()

    auditor.post("/console/erase", params={"user": "asha"}, data=auditor.form())
    assert re.findall(r"from (asha|ravi)", auditor.read()) == ["ravi"]


@pytest.mark.parametrize("query", ["", "user=", "project={project}", "user=a&thread=b"])
def test_erasure_needs_exactly_one_target(auditor, client, project, query):
    response = say(client, "keep me")

    assert auditor.post(f"/console/erase?{query.format(project=project.name)}", data=auditor.form()).status_code == 400
    assert client.responses.retrieve(response.id)


def test_another_projects_ids_look_missing(gateway, auditor, stranger):
    other = Project(gateway)
    with other.client as client:
        foreign = say(client, "not yours").id
    for path in ("/threads/{}", "/turns/{}", "/erase?response={}", "/erase?thread={}", "/export?format=csv&thread={}"):
        theirs, missing = (auditor.get("/console" + path.format(each)) for each in (foreign, MISSING))

        assert (theirs.status_code, theirs.text) == (404, missing.text)
    stranger.sign_in(other.key("admin"))
    assert "not yours" in stranger.read(f"/threads/{foreign}")


@pytest.mark.parametrize(
    ("address", "advice"),
    [
        ("?since=yesterday", "year-month-day"),
        ("?status=fine", "completed, incomplete"),
        ("?metadata=gold", "name=value"),
        ("/usage?until=0001-01-01", "year in full"),
        ("/usage?since=2027-02-01&until=2027-01-01", "is after"),
        ("/export?format=pdf", "jsonl, csv, markdown"),
    ],
)
def test_a_bad_value_gets_advice(auditor, address, advice):
    reply = auditor.get(f"/console{address}")

    assert (reply.status_code, advice in words_of(reply)) == (400, True)


@pytest.mark.on_both_databases
def test_no_odd_value_breaks_a_page(auditor, client):
    turn = say(client, "hello").id
    places = [
        *(f"?{name}=" for name in ("q", "cursor", "project", "model", "user", "metadata=a", "since", "q=a&cursor")),
        *("/access?cursor=", "/access?project=", "/usage?model=", "/usage?since=", "/usage?until="),
        *("/erase?user=", "/erase?thread=", "/erase?response=", "/export?format=csv&thread=", "/static/"),
        *("/threads/", "/turns/", f"/threads/{turn}?turn=", f"/turns/{turn}?call="),
    ]
    values = ("%00", "%ff%22'*", "9" * 30, "-1", "9999-12-31", "1970-01-01")
    addresses = [f"/console{place}{value}" for place in places for value in values]

    assert [address for address in addresses if auditor.get(address).status_code >= 500] == []


@pytest.mark.parametrize("path", ["", "/sign-in", "/nothing", "/export?format=csv"])
def test_pages_are_not_cached_and_allow_nothing_inline(auditor, path):
    headers = auditor.get(f"/console{path}").headers
    policy = headers["content-security-policy"]

    assert (headers["cache-control"], headers["x-content-type-options"]) == ("no-store", "nosniff")
    assert (policy.startswith("default-src 'none'"), "unsafe" in policy) == (True, False)


def test_erasing_a_user_says_how_far_it_reaches(auditor, client):
    first = say(client, "one")
    say(client, "two", first, user="asha")
    page = auditor.read("/erase", user="asha")
    assert all(words in page for words in ("other filters do not apply", "those threads: 1.", first.id))


def test_a_page_is_counted_by_its_pattern_and_has_a_request_id(auditor, gateway):
    assert auditor.get("/console/turns/nothing").headers["x-request-id"].startswith("req_")
    assert 'route="/console/turns/{id}",status="404"' in gateway.http().get(f"{gateway.origin}/metrics").text
