"""Reads a PDF's pages with PDFium. This runs in a child process."""

import base64
import ctypes
import io
import re
from collections.abc import Callable, Iterator
from typing import Any

import pypdfium2 as pdfium
from PIL.Image import Image
from pypdfium2 import raw

from app.protocol.reading.limits import MAX_TEXT_CHARACTERS
from app.tools.files.page import Page

MAX_PAGES = 500
MAX_PAGE_IMAGES = 50
IMAGE_PIXELS = 1600  # on the longer side

_CAPTION_CHARACTERS = 100  # scanning apps add a line of text to each page
_INDIC = re.compile(r"[\u0900-\u0dff]")
_ARABIC = re.compile(r"[\u0600-\u06ff\ufb50-\ufdff\ufe70-\ufefc]")
_MOST_GLYPHS = 8  # in one syllable
_NARROWEST_SPACE = 0.22  # of the font's size


def read_pages(encoded: str) -> list[Page]:
    """Blank pages are left out."""
    try:
        with pdfium.PdfDocument(base64.b64decode(encoded)) as document:
            return _pages_of(document)
    except pdfium.PdfiumError as error:
        needs_password = error.err_code == raw.FPDF_ERR_PASSWORD
        raise ValueError("it needs a password" if needs_password else "it is damaged") from None


def _pages_of(document: pdfium.PdfDocument) -> list[Page]:
    if len(document) > MAX_PAGES:
        raise ValueError(f"it has more than {MAX_PAGES} pages")
    document.init_forms()
    pages, images, characters = [], 0, 0
    for index in range(len(document)):
        source = _flattened(document, index)
        page = Page(index + 1, _text_of(source))
        if (characters := characters + len(page.text)) > MAX_TEXT_CHARACTERS:
            raise ValueError(f"it has more than {MAX_TEXT_CHARACTERS:,} characters")
        # PDFium reverses some words of Urdu, and scatters Nastaliq.
        page.is_garbled = len(_ARABIC.findall(page.text)) * 10 > len(page.text)
        if page.is_garbled or _needs_image(source, page.text):
            if (images := images + 1) > MAX_PAGE_IMAGES:
                raise ValueError(f"it has more than {MAX_PAGE_IMAGES} pages that must be read as images")
            page.image_url = _image_of(source)
        if page.text or page.image_url:
            pages.append(page)
        source.close()
    return pages


def _flattened(document: pdfium.PdfDocument, index: int) -> pdfium.PdfPage:
    """The page, with what was typed into its form fields and notes as part of its text."""
    page = document[index]
    if raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) != raw.FLATTEN_SUCCESS:
        return page
    page.close()
    return document[index]


def _text_of(page: pdfium.PdfPage) -> str:
    """Empty if the page's fonts do not say what a tenth of its glyphs mean: that text would be nonsense."""
    layer = page.get_textpage()
    text: str = layer.get_text_range()
    sample = range(0, layer.count_chars(), 7)
    if sum(raw.FPDFText_HasUnicodeMapError(layer, index) == 1 for index in sample) * 10 > len(sample):
        return ""
    if _INDIC.search(text):
        text = _with_whole_words(page, layer)
    return re.sub("[\0\2\ufffe]", "", text).replace("\r\n", "\n").strip()  # the last two mark a hyphenated word


def _with_whole_words(page: pdfium.PdfPage, layer: pdfium.PdfTextPage) -> str:
    """PDFium measures a syllable by its first glyph, and so adds a space after most vowel signs: `कि सा न`."""
    runs = list(_objects_in(page.raw, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject))
    places = {_address(run): place for place, run in enumerate(runs)}

    def is_false_space(index: int) -> bool:
        if not (_INDIC.match(characters[index - 1]) and raw.FPDFText_IsGenerated(layer.raw, index) == 1):
            return False
        first, following = (places.get(_address(raw.FPDFText_GetTextObject(layer.raw, index + n))) for n in (-1, 1))
        if first is None or following is None or not 1 < following - first <= _MOST_GLYPHS:
            return False
        return _touches(runs[first:following], runs[following])

    characters = [chr(raw.FPDFText_GetUnicode(layer.raw, index)) for index in range(layer.count_chars())]
    text = "".join(each for index, each in enumerate(characters) if each != " " or not is_false_space(index))
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _objects_in(parent: object, count: Callable[..., int], child: Callable[..., object]) -> Iterator[object]:
    """Bare handles, in drawing order. A page may have one for each glyph, and the library's wrappers are slow."""
    for index in range(count(parent)):
        if raw.FPDFPageObj_GetType(each := child(parent, index)) == raw.FPDF_PAGEOBJ_FORM:
            yield from _objects_in(each, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject)
        else:
            yield each


def _touches(syllable: list[object], following: object) -> bool:
    """Whether the following run of glyphs goes on with the same word."""
    spans = [_span_of(run) for run in syllable]
    size, matrix = ctypes.c_float(), raw.FS_MATRIX()
    raw.FPDFTextObj_GetFontSize(following, size)
    raw.FPDFPageObj_GetMatrix(following, matrix)
    gap, em = _span_of(following)[0] - max(right for _, right in spans), size.value * abs(matrix.a)
    ends_blank = spans[-1][0] == spans[-1][1]  # a space, unless the next glyph starts right on it
    return bool(-em < gap < _NARROWEST_SPACE * em / (2 if ends_blank else 1))


def _span_of(run: object) -> tuple[float, float]:
    left, right, unused = ctypes.c_float(), ctypes.c_float(), ctypes.c_float()
    raw.FPDFPageObj_GetBounds(run, left, unused, right, unused)
    return left.value, right.value


def _address(handle: Any) -> int | None:
    return ctypes.addressof(handle.contents) if handle else None


def _needs_image(page: pdfium.PdfPage, text: str) -> bool:
    if len(text) > _CAPTION_CHARACTERS:
        return False
    if not text:
        darkest, lightest = _drawn(page, 400).convert("L").getextrema()
        return bool(darkest != lightest)
    boxes = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(covered > page.get_width() * page.get_height() / 4)


def _image_of(page: pdfium.PdfPage) -> str:
    _drawn(page, IMAGE_PIXELS).save(jpeg := io.BytesIO(), "JPEG", quality=70)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"


def _drawn(page: pdfium.PdfPage, pixels: int) -> Image:
    picture: Image = page.render(scale=pixels / max(page.get_size())).to_pil()
    return picture
