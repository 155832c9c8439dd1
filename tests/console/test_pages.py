"""What each page shows, read over plain HTTP."""

import json
import re

import pytest

from app.simulator import Fault, Reply, ToolCall
from tests.console.support import Project, Reader, words_of
from tests.support.gateway import SARVAM_KEY
from tests.support.summaries import above, chain_of, remember
from tests.support.talk import IMAGE, MODEL, VISION_MODEL, WEATHER, output_for, say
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


def test_paging_keeps_the_filters_misses_nothing_and_leads_back(auditor, project):
    project.store(["thread-99"])
    project.store(*([f"thread-{number}"] for number in range(52)), user="asha")
    pages = [auditor.get("/console", params={"user": "asha"})]
    for way in ("next", "next", "prev", "prev"):
        pages.append(auditor.follow(pages[-1], f'rel="{way}"'))
    numbers = [re.findall(r"thread-(\d+)", page.text) for page in pages]

    assert sorted(int(number) for page in numbers[:3] for number in page) == list(range(52))
    assert (numbers[3:], 'rel="next"' in pages[2].text) == ([numbers[1], numbers[0]], False)


def test_a_pasted_id_opens_its_turn(auditor, client):
    second = say(client, "second", say(client, "first"))
    for pasted in (f" {second.id} ", f'"{second.id}",', f"id={second.id}", second.output[-1].id):
        reply = auditor.get("/console", params={"q": pasted}, follow_redirects=True)

        assert (reply.url.fragment, f'id="{second.id}"' in reply.text) == (second.id, True)


def test_a_request_is_found_by_its_ids_and_shows_its_tries(auditor, client, sarvam):
    sarvam.script(Fault(503, headers={"retry-after": "0"}), Reply("Hi"))
    response = say(client, "private words", store=False, extra_headers={"x-request-id": "job 7"})
    eventually(lambda: "A request has this id" in auditor.read(q="job 7"))

    for any_id in (response.id, response._request_id):
        page = words_of(auditor.get("/console", params={"q": any_id}, follow_redirects=True))
        assert all(words in page for words in ("Try 1 503", "Try 2 200", "job 7", "No content is stored"))


def test_a_filtered_row_describes_and_opens_the_turn_that_matches(auditor, client):
    opener = say(client, "opener")
    say(client, "from asha", opener, user="asha")
    say(client, "from ravi", opener, user="ravi")
    eventually(lambda: "from asha" in auditor.read(user="asha "))
    rows = auditor.get("/console", params={"user": "asha"})
    transcript = auditor.follow(rows, "from asha")

    assert "ravi" not in words_of(rows) + words_of(transcript)
    assert all(words in words_of(transcript) for words in ("From asha", "Branch 1 of 2, from turn 2"))
    assert auditor.follow(transcript, "← List").url == rows.url
    assert "from asha" in words_of(auditor.follow(auditor.follow(transcript, "Details and request"), "←"))


def test_a_long_thread_is_read_a_page_at_a_time(auditor, project):
    ids = project.store([f"said-{number}." for number in range(1, 131)])
    first = auditor.get(f"/console/threads/{ids[0]}")
    jump = auditor.get(f"/console/threads/{ids[0]}?number=120", follow_redirects=True)

    assert ("said-100." in first.text, "said-101." in first.text, jump.url.fragment) == (True, False, ids[119])
    assert "Turns 101 to 130 of 130" in words_of(jump)
    assert "said-130." in auditor.follow(first, "Later").text
    assert auditor.follow(jump, "Show all").text.count("<article") == 130


def test_each_result_is_shown_with_its_call_in_readable_letters(auditor, client, sarvam):
    sarvam.script(Reply(calls=[ToolCall("weather", f'{{"city":"{city}"}}', city) for city in ("Pune", "Agra")]))
    asked = say(client, "Weather?", tools=[WEATHER])
    say(client, [output_for("Agra", json.dumps({"sky": "धुंध"})), output_for("Pune", "rain")], asked)
    page = auditor.read(f"/threads/{asked.id}")

    assert 'Tool result weather call 2 ↑ {"city": "Agra"} {"sky": "धुंध"}' in page
    assert 'Tool result weather call 1 ↑ {"city": "Pune"} rain' in page
    assert all("धुंध" in auditor.get("/console/export", params={"format": form}).text for form in ("csv", "markdown"))


def test_a_transcript_shows_where_a_chain_was_compacted_until_the_summary_is_erased(auditor, client, sarvam):
    sarvam.default = remember
    first, *_ = chain_of(client, "a", "b", "c", **above(500))
    assert "the model is sent this in its place: #a #b" in auditor.read(f"/threads/{first.id}")

    client.responses.delete(first.id)
    page = auditor.read(f"/threads/{first.id}")
    assert ("A summary was made here. It was erased" in page, "#a" in page) == (True, False)


def test_stand_ins_and_estimates_are_marked(auditor, client, sarvam):
    sarvam.script(Reply("one two three", cut_after=2))
    response = say(client, "Hello", model="accounts/fireworks/models/llama-v3p1-8b-instruct", stream=True)

    for path in ("", f"/threads/{response.id}", f"/turns/{response.id}", "/usage"):
        page = auditor.read(path)
        assert all(words in page for words in ("≈₹0.", "llama-v3p1-8b-instruct", response.model)), path


def test_a_running_turn_is_not_said_to_have_made_no_call(auditor, client, sarvam):
    sarvam.script(Reply("one two three", pace=1))
    with client.responses.create(model=MODEL, input="Hello", stream=True) as events:
        assert "This turn has not ended" in auditor.read(f"/turns/{next(events).response.id}")


def test_times_and_dates_are_in_the_operators_zone(own_gateway):
    gateway = own_gateway(SMRITI_TIME_ZONE="Asia/Kolkata")
    with gateway.client() as client, Reader(gateway) as reader:
        say(client, "late words")
        gateway.database.sql("UPDATE threads SET last_active_at = 1798743600")  # 31 December 2026, 19:00 in UTC
        gateway.database.sql(
            "INSERT INTO access_log (at, actor, action, target) VALUES (1798743600, 'x', 'read', 'late')"
        )
        reader.sign_in(SARVAM_KEY)

        assert all(words in reader.read() for words in ("1 Jan 2027, 00:30", "Times are in Asia/Kolkata"))
        assert ["x late" in reader.read("/access", until=day) for day in ("2026-12-31", "2027-01-01")] == [False, True]
        assert gateway.database.sql("SELECT name FROM usage_zone") == [("Asia/Kolkata",)]


def test_a_transcript_shows_tools_failures_and_gaps(auditor, client, sarvam):
    sarvam.script(Reply(calls=[ToolCall("weather", '{"city":"पुणे"}', "c1")]), Reply("Hot."), Reply("Secret."))
    sarvam.script(Reply("one two three four", fail_after=1))
    asked = say(client, "Weather?", tools=[WEATHER], instructions="Be brief.")
    erased = say(client, "private words", say(client, [output_for("c1", "41 degrees")], asked))
    say(client, "More", erased, stream=True)
    client.responses.delete(erased.id)
    page = auditor.read(f"/threads/{asked.id}")

    for words in ("Be brief.", 'weather call 1 ↓ {"city": "पुणे"}', "41 degrees", "server_error"):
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
        ("/access?action=peek", "expected one of"),
    ],
)
def test_a_bad_value_gets_advice_beside_its_form(auditor, address, advice):
    reply = auditor.get(f"/console{address}")

    assert (reply.status_code, advice in words_of(reply), 'name="since"' in reply.text) == (400, True, True)


@pytest.mark.on_both_databases
def test_no_odd_value_breaks_a_page(auditor, client):
    turn = say(client, "hello").id
    places = [
        *(f"?{name}=" for name in ("q", "cursor", "project", "model", "user", "metadata=a", "since", "q=a&cursor")),
        *("/access?cursor=", "/access?project=", "/usage?model=", "/usage?since=", "/usage?until="),
        *("/erase?user=", "/erase?thread=", "/erase?response=", "/export?format=csv&thread=", "/static/"),
        *("/user?user=", "/user?user=a&cursor=", "/receipts/", "/requests?id=", "?cursor=1&trail=", "/access?key="),
        *("/access?user=", "/access?action=", f"/threads/{turn}?number=", f"/threads/{turn}?q=", "/export?format="),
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


def test_a_page_is_counted_by_its_pattern_and_has_a_request_id(auditor, gateway):
    assert auditor.get("/console/turns/nothing").headers["x-request-id"].startswith("req_")
    assert 'route="/console/turns/{id}",status="404"' in gateway.http().get(f"{gateway.origin}/metrics").text
