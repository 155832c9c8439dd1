"""PDFs and text files, on both routes. The PDFs were printed by Chromium."""

import asyncio
import base64
import contextlib
import io
import time
from pathlib import Path

import psutil
import pypdfium2 as pdfium
import pytest

from app.errors import InvalidRequest
from app.protocol.adjustments import Adjustments
from app.protocol.reading.content import File
from app.simulator import Fault, Reply
from app.tools.files import pdf
from app.tools.files.reader import FileReader
from app.tools.subprocesses import OverLimit, Subprocesses
from tests.support.endpoints import Endpoint
from tests.support.talk import HI, IMAGE, MODEL, VISION_MODEL, adjusted
from tests.support.waiting import eventually

SENTENCES = {
    "hindi": "किसान की ज़रूरत: क्षेत्र में सिंचाई और शिक्षा के लिए ₹4,200 दिए गए। धर्म और कर्म।",
    "tamil": "கொடுக்கப்பட்ட தொகை ₹4,200. சென்னை மாநகரில் கோயில்கள் உள்ளன.",
}
HINDI, TAMIL = ((Path(__file__).parent / "pdfs" / f"{name}.pdf").read_bytes() for name in SENTENCES)
ANSWERED = [{"role": "assistant", "content": "Noted."}, *HI]
FILLED_FORM = b"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[4 0 R]/DR<</Font<</F 5 0 R>>>>>>>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Annots[4 0 R]>> endobj
4 0 obj <</Type/Annot/Subtype/Widget/FT/Tx/T(name)/V(Asha Rao)/F 4/Rect[10 10 190 40]/DA(/F 12 Tf 0 g)>> endobj
5 0 obj <</Type/Font/Subtype/Type1/BaseFont/Helvetica>> endobj
trailer <</Root 1 0 R>>"""


def scan_of(data):
    pdfium.PdfDocument(data)[0].render().to_pil().save(scan := io.BytesIO(), "PDF")
    return scan.getvalue()


def joined(*documents, blank_pages=0):
    whole = pdfium.PdfDocument.new()
    for data in documents:
        whole.import_pages(pdfium.PdfDocument(data))
    for _ in range(blank_pages):
        whole.new_page(200, 200)
    whole.save(saved := io.BytesIO())
    return saved.getvalue()


def data_url(data, media_type="application/pdf"):
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def attached(data, media_type="application/pdf"):
    return {"type": "file", "file": {"filename": "a.pdf", "file_data": data_url(data, media_type)}}


def inlined(url):
    return {"type": "image_url", "image_url": {"url": f"{url}#transform=inline"}}


@pytest.fixture(params=["chat", "responses"])
def ask(request, http, sarvam):
    """Sends one part, and gives the reply and the first message's content as Sarvam got it."""
    path, field = ("/chat/completions", "messages") if request.param == "chat" else ("/responses", "input")

    def ask(part, model=MODEL, later=(), http=http):
        if field == "input" and part["type"] == "file":
            part = {"type": "input_file"} | part["file"]
        reply = http.post(path, json={"model": model, field: [{"role": "user", "content": [part]}, *later]})
        return reply, sarvam.calls[-1].body[field][0]["content"] if reply.is_success else None

    return ask


@pytest.mark.parametrize(("data", "language"), [(HINDI, "hindi"), (TAMIL, "tamil")], ids=list(SENTENCES))
def test_a_pdf_goes_as_its_text_with_every_word_whole(ask, data, language):
    reply, content = ask(attached(data))

    assert (content, adjusted(reply)) == (
        f"The file a.pdf:\n\n[Page 1]\n{SENTENCES[language]}",
        ["history=pdf-as-text"],
    )


def test_a_page_in_urdu_needs_a_model_that_reads_images_since_its_text_comes_out_garbled(ask):
    part = attached((Path(__file__).parent / "pdfs" / "urdu.pdf").read_bytes())
    (_, (text, image)), (blind, _) = ask(part, VISION_MODEL), ask(part)

    assert ("1200" in text["text"], "data:image/jpeg;base64," in str(image)) == (True, True)
    assert (blind.status_code, "no usable text" in blind.text) == (400, True)


def test_a_text_file_goes_as_text(ask):
    assert ask(attached("नाम,शहर".encode(), "text/csv"))[1] == "The file a.pdf:\n\nनाम,शहर"


def test_inlining_reads_a_pdf_and_leaves_a_picture_alone(ask):
    assert ask(inlined(data_url(TAMIL)))[1].endswith(SENTENCES["tamil"])
    reply, content = ask(inlined(IMAGE), VISION_MODEL)

    assert (IMAGE in str(content), "transform" in str(content)) == (True, False)
    assert adjusted(reply) == ["image_url.transform=ignored"]


def test_a_linked_file_is_read_as_its_bytes_say(own_gateway, sarvam):
    def post(part, model=MODEL):
        return http.post("/responses", json={"model": model, "input": [{"role": "user", "content": [part]}]})

    with Endpoint() as site, own_gateway(SMRITI_ALLOWED_HOSTS="127.0.0.1").http() as http:
        site.reply(HINDI)
        for part in (inlined(site.url), {"type": "input_file", "file_url": site.url}):
            assert post(part).is_success
            assert sarvam.calls[-1].body["input"][0]["content"].endswith(SENTENCES["hindi"])
        site.reply(base64.b64decode(IMAGE.partition(",")[2]))

        assert [post(inlined(site.url), model).status_code for model in (MODEL, VISION_MODEL)] == [400, 200]
        assert sarvam.calls[-1].body["input"][0]["content"][0]["image_url"] == IMAGE


def test_a_scanned_page_goes_as_an_image_or_is_refused_or_is_left_out_of_old_turns(ask):
    part = attached(joined(HINDI, scan_of(TAMIL), blank_pages=1))
    (_, seen), (refused, _), (repaired, old) = ask(part, VISION_MODEL), ask(part), ask(part, later=ANSWERED)

    assert seen[0]["text"] == f"The file a.pdf:\n\n[Page 1]\n{SENTENCES['hindi']}\n\n[Page 2]"
    assert (len(seen), "data:image/jpeg;base64," in str(seen[1])) == (2, True)
    assert (refused.status_code, "page 2 of this PDF" in refused.text) == (400, True)
    assert ("history=image-omitted" in adjusted(repaired), "jpeg" in str(old)) == (True, False)


def test_a_scanned_page_is_not_passed_to_a_fallback_that_cannot_see_it(ask, own_gateway, sarvam):
    gateway = own_gateway(config=f'models.gemma4.fallback = "{MODEL}"', SMRITI_UPSTREAM_RETRIES=0)
    sarvam.default = lambda call: Fault(503) if call.body["model"] == "gemma4" else Reply("ok")
    with gateway.http() as http:
        replies = [ask(attached(data), "gemma4", http=http)[0] for data in (scan_of(HINDI), HINDI)]

    assert [reply.is_success for reply in replies] == [False, True]


def test_a_tools_result_may_hold_a_pdf(chat, sarvam):
    call = {"id": "c", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "c", "content": [attached(HINDI)]}
    chat(messages=[*HI, {"role": "assistant", "tool_calls": [call]}, result])

    assert sarvam.calls[-1].body["messages"][2]["content"].endswith(SENTENCES["hindi"])


@pytest.mark.parametrize(
    ("data", "reason"),
    [(HINDI[:200], "damaged"), (joined(blank_pages=pdf.MAX_PAGES + 1), "more than 500 pages")],
    ids=["damaged", "long"],
)
def test_a_pdf_that_cannot_be_read_is_refused_with_the_reason(ask, sarvam, data, reason):
    reply, _ = ask(attached(data))

    assert (reply.status_code, reason in reply.text, sarvam.calls) == (400, True, [])
    assert reply.json()["error"]["param"].endswith("[0].content[0]")


def test_what_was_typed_into_a_form_is_read():
    assert [page.text for page in pdf.read_pages(base64.b64encode(FILLED_FORM).decode())] == ["Asha Rao"]


@pytest.fixture
def subprocesses():
    with contextlib.closing(Subprocesses()) as subprocesses:
        yield subprocesses


async def test_a_pdf_is_read_once_for_each_project_and_always_gives_the_same_bytes(subprocesses, monkeypatch):
    projects, run = [], subprocesses.run
    monkeypatch.setattr(subprocesses, "run", lambda *given, **more: projects.append(given[0]) or run(*given, **more))
    reader, file = FileReader(subprocesses), File("A:", url=data_url(joined(HINDI, scan_of(TAMIL))), param="p")
    readings = await asyncio.gather(*(reader.read(file, project, None, Adjustments()) for project in "aaab"))

    assert (sorted(projects), readings[1:]) == (["a", "b"], readings[:1] * 3)


async def test_a_slow_pdf_is_refused(subprocesses, monkeypatch):
    monkeypatch.setattr("app.tools.files.reader.PDF_CPU_SECONDS", 0.01)
    file = File("A:", url=data_url(joined(*[scan_of(TAMIL)] * 10)), param="p")

    with pytest.raises(InvalidRequest, match="too much time"):
        await FileReader(subprocesses).read(file, "a", None, Adjustments())


async def test_one_projects_work_neither_delays_anothers_nor_outlives_its_call(subprocesses):
    def run(project, function, *arguments):
        return subprocesses.run(project, function, *arguments, gives=int | None, cpu_seconds=20)

    busy = psutil.Process(await run("a", "os:getpid"))
    queued, started = [asyncio.create_task(run("a", "time:sleep", 60)) for _ in range(8)], time.monotonic()
    await asyncio.sleep(0)

    assert await run("b", "os:getpid") != busy.pid
    assert time.monotonic() - started < 30
    for task in queued:
        task.cancel()
    await asyncio.wait(queued)
    await asyncio.to_thread(eventually, lambda: not busy.is_running())


async def test_work_that_takes_too_much_memory_is_stopped(subprocesses):
    with pytest.raises(OverLimit):
        await subprocesses.run("a", "builtins:bytearray", 2**30, gives=bytes, cpu_seconds=5)
