"""Reads each file as its bytes say: as a PDF, an image or UTF-8 text."""

import asyncio
import base64
import hashlib
from collections import defaultdict

from cachetools import TTLCache

from app.errors import InvalidRequest
from app.protocol.adjustments import Adjustments
from app.protocol.codec import invalid, unsupported
from app.protocol.items import Image, Part, Text
from app.protocol.reading.content import File
from app.tools.files.page import Page
from app.tools.images import image_type
from app.tools.subprocesses import OverLimit, Subprocesses, WorkRefused

PDF_CPU_SECONDS = 20
CACHE_CHARACTERS = 48 * 2**20
CACHE_SECONDS = 3600


class FileReader:
    def __init__(self, subprocesses: Subprocesses) -> None:
        self._subprocesses = subprocesses
        # A client that keeps its own history sends the same PDF with every turn.
        self._pdfs: TTLCache[tuple[str, bytes], list[Page]] = TTLCache(CACHE_CHARACTERS, CACHE_SECONDS, getsizeof=_size)
        self._queues: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def read(self, file: File, project: str, blind_model: str | None, adjustments: Adjustments) -> list[Part]:
        """`blind_model` names the model, if it has to answer about this file and reads no images."""
        encoded, start = await asyncio.to_thread(_opened, file)
        if start.lstrip().startswith(b"%PDF-") or file.url.startswith("data:application/pdf"):
            pages = await self._pages(file, encoded, project)
            if blind_model and (scan := next((page for page in pages if page.is_garbled or not page.text), None)):
                raise _unseen(file, f"page {scan.number} of this PDF, which has no usable text,", blind_model)
            adjustments.history("pdf-as-text")
            return _as_parts(file, pages)
        if kind := image_type(start):
            if blind_model:
                raise _unseen(file, "image input", blind_model)
            return [Image(f"data:image/{kind};base64,{encoded}")]
        return [Text(f"{file.text}\n\n{await asyncio.to_thread(_plain_text, file, encoded)}")]

    async def _pages(self, file: File, encoded: str, project: str) -> list[Page]:
        key = project, await asyncio.to_thread(lambda: hashlib.sha256(encoded.encode()).digest())
        if (pages := self._pdfs.get(key)) is None:
            async with self._queues[project]:  # so that calls which bring one PDF at once read it once
                pages = self._pdfs.get(key) or await self._extract(file, encoded, project)
        if _size(pages) <= CACHE_CHARACTERS:
            self._pdfs[key] = pages
        return pages

    async def _extract(self, file: File, encoded: str, project: str) -> list[Page]:
        try:
            return await self._subprocesses.run(
                project, "app.tools.files.pdf:read_pages", encoded, gives=list[Page], cpu_seconds=PDF_CPU_SECONDS
            )
        except WorkRefused as refusal:
            raise invalid(file.param, f"the PDF cannot be read, as {refusal}") from None
        except OverLimit:
            raise invalid(file.param, "the PDF takes too much time or memory to read; send fewer pages") from None


def _opened(file: File) -> tuple[str, bytes]:
    """The file's base64, and its first bytes."""
    encoded = file.url.rpartition(",")[2].replace("\n", "").replace("\r", "").replace(" ", "")
    return encoded, _decoded(file, encoded[:64])


def _decoded(file: File, encoded: str) -> bytes:
    try:
        return base64.b64decode(encoded, validate=True)
    except ValueError:
        raise invalid(f"{file.param}.file_data", "expected base64, or a base64 `data:` URL") from None


def _plain_text(file: File, encoded: str) -> str:
    try:
        if "\0" not in (text := _decoded(file, encoded).decode("utf-8-sig")):
            return text
    except UnicodeDecodeError:
        pass
    raise unsupported(file.param, "this kind of file", "Send a PDF, an image or UTF-8 text.")


def _as_parts(file: File, pages: list[Page]) -> list[Part]:
    parts: list[Part] = []
    paragraphs = [file.text]
    for page in pages:
        paragraphs.append(f"[Page {page.number}]\n{page.text}".strip())
        if page.image_url:
            parts += [Text("\n\n".join(paragraphs)), Image(page.image_url)]
            paragraphs = []
    return [*parts, Text("\n\n".join(paragraphs))] if paragraphs else parts


def _unseen(file: File, what: str, model: str) -> InvalidRequest:
    return unsupported(file.param, f"{what} on {model}", "Use a model that reads images, or send the text.")


def _size(pages: list[Page]) -> int:
    return 1000 + sum(100 + len(page.text) + len(page.image_url) for page in pages)
