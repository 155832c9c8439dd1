"""The console in real Chromium, on the demo's conversations."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from app.simulator import Reply, ToolCall
from tests.console.support import Reader
from tests.support.gateway import Gateway
from tests.support.talk import WEATHER, output_for, say
from tests.support.waiting import eventually

# The headless shell comes first: it opens a page for a fifth of the CPU.
_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-gpu"]
_CACHE_ON, _CACHE_OFF = "--enable-bfcache", "--disable-back-forward-cache"  # Playwright turns it off, unlike a browser
MARKUP = """"'></p></pre><b id=injected>bold</b><script>document.title = 'ran'</script>{{ 7 * 7 }}"""


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, _PROGRAMS)), None)):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[*_FLAGS, _CACHE_ON], ignore_default_args=[_CACHE_OFF]
        )


@pytest.fixture(scope="module")
def demo(browser, tmp_path_factory, new_database, shared_simulator):
    demo = Gateway(tmp_path_factory.mktemp("demo"), new_database("sqlite"), shared_simulator, ["--demo"]).start()
    with Reader(demo) as reader:
        reader.sign_in("demo")
        eventually(lambda: "Nothing matches" not in reader.read(q="धन्यवाद"))  # the last turn is indexed
    yield demo
    demo.stop()


@pytest.fixture
def open_console(browser):
    """Signs in. No page may fetch from elsewhere, break the content security policy or throw."""
    pages, complaints = [], []

    def sign_in(gateway, key="demo", **options):
        page = browser.new_page(base_url=gateway.origin, **options)
        pages.append(page)
        page.set_default_timeout(15_000)
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda sent: sent.url.startswith((gateway.origin, "data:")) or complaints.append(sent.url))
        page.goto("/console")
        page.get_by_label("Key").fill(key)
        page.keyboard.press("Enter")
        page.wait_for_url("/console")
        return page

    yield sign_in
    for page in pages:
        page.close()
    assert complaints == []


def test_the_keyboard_alone_leads_from_a_search_to_its_turn(open_console, demo):
    page = open_console(demo)
    page.goto("/console/usage")
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("पुणे\n")
    page.wait_for_url("**/console?q=*")
    expect(page.locator("mark")).to_have_text(["पुणे"])
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.wait_for_url("**/threads/**")

    expect(page.locator(".chosen")).to_contain_text("आपकी किताब पुणे पहुँच चुकी है")
    page.keyboard.press("k")
    expect(page.locator(":focus")).to_contain_text("Turn 1")
    assert f"Console: {demo.origin}/console" in demo.log()


def test_reading_needs_no_javascript(open_console, demo):
    page = open_console(demo, java_script_enabled=False)
    page.get_by_role("link", name="திருக்குறளில்").click()
    expect(page.get_by_text("அகர முதல")).to_be_visible()
    page.get_by_role("link", name="Branch 1").click()
    expect(page.get_by_text("திருவள்ளுவர்")).to_be_visible()
    expect(page.get_by_text("அகர முதல")).to_have_count(0)

    reasoning = page.locator("details", has_text="133 chapters")
    expect(reasoning.locator("p")).to_be_hidden()
    reasoning.locator("summary").click()
    expect(reasoning.locator("p")).to_be_visible()

    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("/console/sign-in")
    assert page.context.cookies() == []


def test_every_page_fits_a_phone_in_the_dark(open_console, demo):
    page = open_console(demo, viewport={"width": 340, "height": 700}, color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(21, 22, 26)"

    for name in ("Users", "Usage", "Access log", "Threads", "charged twice", "Details and request", "Erase this turn"):
        page.goto(page.get_by_role("link", name=name).get_attribute("href"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, name
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)"), name


def test_a_reload_makes_no_second_key(open_console, gateway, project):
    page = open_console(gateway, gateway.new_key(role="admin"))
    page.goto("/console/keys")
    page.get_by_label("Project").fill(project.name)
    page.get_by_label("Label").fill(f"Till of {project.name}")
    with page.expect_navigation():
        page.get_by_role("button", name="Make key").click()
    page.reload()

    expect(page.get_by_text(f"Till of {project.name}")).to_have_count(1)


def test_stored_markup_stays_text(open_console, gateway, project, client, sarvam):
    sarvam.script(Reply(MARKUP, MARKUP, [ToolCall("weather", MARKUP, "c1")]))
    first = say(client, MARKUP, tools=[WEATHER], instructions=MARKUP, user=MARKUP, metadata={MARKUP: MARKUP})
    say(client, [output_for("c1", MARKUP)], first, user=MARKUP)
    page = open_console(gateway, project.key())
    eventually(lambda: page.goto("/console?q=injected") and page.locator("mark").count())

    for path in (
        "?q=injected",
        "",
        f"/threads/{first.id}",
        f"/turns/{first.id}",
        f"?q={MARKUP}",
        f"/erase?user={MARKUP}",
        f"/user?user={MARKUP}",
        f"/access?user={MARKUP}&key={MARKUP}",
        f"/threads/{first.id}?q={MARKUP}&back={MARKUP}",
    ):
        page.goto(f"/console{path}")
        assert (page.locator("#injected, body script").count(), page.title().endswith("Smriti")) == (0, True)
    page.goto(f"/console/threads/{first.id}")
    assert page.locator(".user .words").text_content() == MARKUP


def test_a_thread_is_exported_and_then_erased_after_a_confirmation(open_console, gateway, project, client):
    say(client, "second", say(client, "மறக்க வேண்டியது"))
    page = open_console(gateway, project.key())
    page.get_by_role("link", name="மறக்க வேண்டியது").click()
    page.wait_for_url("**/threads/**")
    with page.expect_download() as download:
        page.get_by_role("link", name="Markdown").click()
    assert "மறக்க வேண்டியது" in download.value.path().read_text("utf-8")

    page.get_by_role("link", name="Erase").click()
    page.get_by_role("link", name="Cancel").click()
    page.get_by_role("link", name="Erase").click()
    page.get_by_role("button", name="Erase for good").click()
    expect(page.get_by_role("status")).to_have_text("Erased 2 turns in 1 thread.")
    page.get_by_role("link", name="Go to the threads").click()
    expect(page.get_by_text("No conversations yet")).to_be_visible()


def go_back(page, steps=1):
    """Playwright's own `go_back` waits for a load, and a page from the back/forward cache has none."""
    page.evaluate(f"history.go(-{steps})")


def test_back_shows_nothing_that_was_erased_elsewhere(open_console, gateway, project):
    response = say(project.client, "private words", say(project.client, "kept words"))
    page = open_console(gateway, project.key())
    page.goto(f"/console/threads/{response.id}")
    page.evaluate("addEventListener('pageshow', (event) => (sessionStorage.wasCached = event.persisted))")
    page.goto("/console/usage")
    project.client.responses.delete(response.id)
    go_back(page)

    expect(page.get_by_text("This turn was erased")).to_be_visible()
    assert page.evaluate("sessionStorage.wasCached") == "true"


def test_back_shows_no_transcript_after_an_erasure_or_a_sign_out_even_without_scripts(open_console, gateway, project):
    kept, erased = project.store(["kept words", "private words"])
    page = open_console(gateway, project.key(), java_script_enabled=False)
    page.goto(f"/console/threads/{kept}")
    page.goto(f"/console/erase?response={erased}")
    page.get_by_role("button", name="Erase for good").dblclick()
    expect(page.get_by_role("status")).to_have_text("Erased 1 turn in 1 thread.")
    go_back(page, 2)
    expect(page.get_by_text("This turn was erased")).to_be_visible()

    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("/console/sign-in")
    go_back(page)
    page.wait_for_url("/console/sign-in?next=*")
    assert "kept words" not in page.content()


def test_a_hit_is_marked_unfolded_and_in_view_and_long_text_can_be_read_whole(open_console, gateway, project, sarvam):
    rows = json.dumps([{"row": number} for number in range(300)] + [{"city": "पुणे"}])
    answer = "| a | b |\n|---|--:|\n| 1 | 2 |\n\n```\ncode\n```\n\n" + "Filler.\n\n" * 80 + "The **needle**."
    sarvam.script(Reply(calls=[ToolCall("weather", "{}", "c1")]), Reply(answer))
    say(project.client, [output_for("c1", rows)], say(project.client, "Weather?", tools=[WEATHER]))
    page = open_console(gateway, project.key(), permissions=["clipboard-read", "clipboard-write"])
    for word in ("पुणे", "needle"):
        eventually(lambda word=word: page.goto(f"/console?q={word}") and page.locator("mark").count())
        page.locator("mark").click()
        expect(page.locator("mark#match")).to_have_text(word)
        expect(page.locator("mark#match")).to_be_in_viewport()

    expect(page.get_by_role("cell", name="2")).to_have_css("text-align", "end")
    page.get_by_text("Raw text").click()
    expect(page.get_by_text("|---|--:|")).to_be_visible()
    result = page.locator(".clip", has_text='"row": 299')
    result.get_by_role("button", name="Copy").click()
    assert json.loads(page.evaluate("navigator.clipboard.readText()")) == json.loads(rows)
    assert result.bounding_box()["height"] < 400
    page.emulate_media(media="print")
    assert result.bounding_box()["height"] > 15_000
    page.emulate_media(media="screen")
    result.get_by_text("Expand").click()
    assert result.bounding_box()["height"] > 15_000


def test_the_reader_keeps_their_place_through_a_reload_and_back(open_console, gateway, project):
    ids = project.store(["line\n" * (1 + number % 9) for number in range(100)])
    page = open_console(gateway, project.key())
    page.goto(f"/console/threads/{ids[0]}")
    page.get_by_label("Turn number").fill("30")
    page.keyboard.press("Enter")
    page.wait_for_url(f"**#{ids[29]}")
    expect(page.locator(f"#{ids[29]}")).to_be_in_viewport()

    turn = page.locator(f"#{ids[44]}")
    turn.scroll_into_view_if_needed()
    page.reload()
    expect(turn).to_be_in_viewport()
    turn.get_by_role("link", name="Details and request").click()
    page.wait_for_url("**/turns/**")
    go_back(page)
    expect(turn).to_be_visible()
    expect(turn).to_be_in_viewport()
